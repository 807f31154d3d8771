//! The collective operations of one team: each checks its arguments, and describes its memory.

use std::sync::Arc;

use ironrail_datatype::Buffer;
use ironrail_transport::{Rank, Team};
use parking_lot::Mutex;

use crate::dispatch::{Order, State};
use crate::logbook::Logbook;
use crate::operands::{Message, Movement, Operands, Side, Vectors};
use crate::schedule::Part;
use crate::selection::Question;
use crate::{Blocks, Error, Forced, Form, Kind, Library, Neighbours, Reduction, Result, hall};

/// A team, with what its collectives keep between calls. Making one allocates nothing.
///
/// All members call the same collectives in the same order and [form](Form), with the same root, and with buffers whose
/// packed lengths agree. A buffer given as `None` is `MPI_IN_PLACE`. A send buffer is only read, even where it is given as
/// `*mut`.
///
/// # Safety
/// The unsafe methods share one contract: the memory that this rank's role uses is valid for the counts given, is not
/// used by anything else during the call or a plan's run, and outputs overlap neither inputs nor each other. It holds even
/// if the ranks' arguments disagree: nothing is written beyond a buffer, and no transfer outlives a failed call.
pub struct Collectives {
    pub(crate) team: Team,
    pub(crate) library: Arc<Library>,
    pub(crate) state: Mutex<State>,
    pub(crate) logbook: Logbook,
}

#[expect(clippy::missing_safety_doc, reason = "the contract is stated once, on the type")]
impl Collectives {
    /// The collectives of `team`. They take the tags up to `i32::MAX` in the collective lane of its context. All members'
    /// libraries are [plain](Library::plain), or are those of one job.
    pub fn new(team: Team, library: Arc<Library>) -> Collectives {
        Collectives { team, library, state: Mutex::default(), logbook: Logbook::default() }
    }

    /// Has traces show its collectives, under this name.
    #[inline]
    pub fn trace_as(&self, name: &[u8]) {
        if ironrail_trace::is_on() {
            self.logbook.set_name(name);
        }
    }

    /// The team.
    #[inline]
    pub fn team(&self) -> &Team {
        &self.team
    }

    /// Uses these algorithms from now on wherever they can serve, before any that the settings name. All members do so
    /// between the same two collectives.
    pub fn force(&self, forced: Forced) {
        self.state.lock().force(forced);
    }

    /// Returns once every rank has called it.
    #[inline]
    pub fn barrier<'a>(&self, form: impl Into<Form<'a>>) -> Result<()> {
        let operands = Operands::Message(Message::new(Buffer::EMPTY));
        // SAFETY: no memory is involved.
        unsafe { self.carry_out(form.into(), Order::new(Question::new(Kind::Barrier, 0), operands)) }
    }

    /// Copies the root's buffer to every other rank's.
    #[inline]
    pub unsafe fn broadcast<'a>(&self, form: impl Into<Form<'a>>, buffer: Buffer, root: Rank) -> Result<()> {
        self.is_root(root)?;
        let order = Order::new(Question::new(Kind::Broadcast, buffer.len()), Operands::Message(Message::new(buffer)));
        // SAFETY: the caller's promise.
        unsafe { self.carry_out(form.into(), Order { root: root.0, ..order }) }
    }

    /// Puts rank r's `send` in block r of the root's `receive`. Of the other ranks' `receive`, only the variant counts.
    pub unsafe fn gather<'a>(
        &self,
        form: impl Into<Form<'a>>,
        send: Option<Buffer>,
        receive: Blocks,
        root: Rank,
    ) -> Result<()> {
        let form = form.into();
        let (one, many) = self.rooted_sides(&form, send, receive, root)?;
        let order = Order::moving(Kind::Gather, receive, Movement::new(one, many, send.is_none()));
        // SAFETY: the caller's promise.
        unsafe { self.carry_out(form, Order { root: root.0, ..order }) }
    }

    /// Puts block r of the root's `send` in rank r's `receive`. Of the other ranks' `send`, only the variant counts.
    pub unsafe fn scatter<'a>(
        &self,
        form: impl Into<Form<'a>>,
        send: Blocks,
        receive: Option<Buffer>,
        root: Rank,
    ) -> Result<()> {
        let form = form.into();
        let (one, many) = self.rooted_sides(&form, receive, send, root)?;
        let order = Order::moving(Kind::Scatter, send, Movement::new(many, one, receive.is_none()));
        // SAFETY: the caller's promise.
        unsafe { self.carry_out(form, Order { root: root.0, ..order }) }
    }

    /// Puts rank r's `send` in block r of every rank's `receive`.
    pub unsafe fn allgather<'a>(&self, form: impl Into<Form<'a>>, send: Option<Buffer>, receive: Blocks) -> Result<()> {
        let form = within_if(send.is_none(), form)?;
        let output = Side::many(receive, self.partners(&form))?;
        let input = Side::One(send.unwrap_or_else(|| output.get(Part::Block(self.team.rank().0))));
        let mut order = Order::moving(Kind::Allgather, receive, Movement::new(input, output, send.is_none()));
        if let Blocks::Each(each) = receive {
            order.question.bytes = each.iter().map(|block| block.len() / each.len()).sum();
        }
        // SAFETY: the caller's promise.
        unsafe { self.carry_out(form, order) }
    }

    /// Puts block s of rank r's `send` in block r of rank s's `receive`.
    pub unsafe fn alltoall<'a>(&self, form: impl Into<Form<'a>>, send: Option<Blocks>, receive: Blocks) -> Result<()> {
        let form = within_if(send.is_none(), form)?;
        let [input, output] = [send.unwrap_or(receive), receive].map(|blocks| Side::many(blocks, self.partners(&form)));
        let telling = send.filter(|send| matches!(send, Blocks::Each(_))).unwrap_or(receive);
        let mut order = Order::moving(Kind::Alltoall, telling, Movement::new(input?, output?, send.is_none()));
        order.question.in_place = send.is_none();
        // SAFETY: the caller's promise.
        unsafe { self.carry_out(form, order) }
    }

    /// Sends `send` to each destination, and puts what source s sends in block s of `receive`. A team has only ever one
    /// set of neighbours.
    pub unsafe fn neighbour_allgather<'a>(
        &self,
        form: impl Into<Form<'a>>,
        neighbours: &Neighbours,
        send: Buffer,
        receive: Blocks,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.visit(form.into(), Kind::NeighbourAllgather, neighbours, Side::One(send), receive) }
    }

    /// The same with block d of `send` for destination d.
    pub unsafe fn neighbour_alltoall<'a>(
        &self,
        form: impl Into<Form<'a>>,
        neighbours: &Neighbours,
        send: Blocks,
        receive: Blocks,
    ) -> Result<()> {
        let input = Side::many(send, neighbours.destinations.len() as u32)?;
        // SAFETY: the caller's promise.
        unsafe { self.visit(form.into(), Kind::NeighbourAlltoall, neighbours, input, receive) }
    }

    /// Combines the ranks' vectors of `count` elements into the root's `receive`. The other ranks' is ignored.
    pub unsafe fn reduce<'a>(
        &self,
        form: impl Into<Form<'a>>,
        send: Option<*const u8>,
        receive: *mut u8,
        count: usize,
        reduction: Reduction,
        root: Rank,
    ) -> Result<()> {
        if !self.is_root(root)? && send.is_none() {
            return Err(Error::InPlace { root }.boxed());
        }
        let order = Order::reducing(Kind::Reduce, Vectors::new(send, receive, count, reduction)?);
        // SAFETY: the caller's promise.
        unsafe { self.carry_out(form.into(), Order { root: root.0, ..order }) }
    }

    /// Combines the ranks' vectors of `count` elements into every rank's `receive`.
    #[inline]
    pub unsafe fn allreduce<'a>(
        &self,
        form: impl Into<Form<'a>>,
        send: Option<*const u8>,
        receive: *mut u8,
        count: usize,
        reduction: Reduction,
    ) -> Result<()> {
        let order = Order::reducing(Kind::Allreduce, Vectors::new(send, receive, count, reduction)?);
        // SAFETY: the caller's promise.
        unsafe { self.carry_out(within_if(send.is_none(), form)?, order) }
    }

    /// Combines the ranks' vectors, cuts the result into blocks of `count_of(r)` elements, and puts block r in rank r's
    /// `receive`. In place, `receive` holds the whole input, and the block goes to its start. Between groups, the counts are
    /// for this rank's own.
    pub unsafe fn reduce_scatter<'a>(
        &self,
        form: impl Into<Form<'a>>,
        send: Option<*const u8>,
        receive: *mut u8,
        count_of: impl Fn(usize) -> usize,
        reduction: Reduction,
    ) -> Result<()> {
        let (form, me, size) = (within_if(send.is_none(), form)?, self.team.rank().0, self.team.size());
        let group = form.halves.map_or(0..size, |halves| halves.seen_by(me, size)[0].clone());
        let counts = (0..group.len()).map(&count_of);
        let whole = Vectors::new(send, receive, counts.clone().fold(0, usize::saturating_add), reduction)?;
        let mut order = Order::reducing(Kind::ReduceScatter, whole.scattered(counts, (me - group.start) as usize));
        order.question.in_place = send.is_none();
        // SAFETY: the caller's promise.
        unsafe { self.carry_out(form, order) }
    }

    /// Combines the vectors of ranks 0 to r into rank r's `receive`.
    pub unsafe fn scan<'a>(
        &self,
        form: impl Into<Form<'a>>,
        send: Option<*const u8>,
        receive: *mut u8,
        count: usize,
        reduction: Reduction,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.prefix(form.into(), Kind::Scan, Vectors::new(send, receive, count, reduction)?) }
    }

    /// Combines the vectors of ranks 0 to r − 1 into rank r's `receive`. Rank 0's is not written.
    pub unsafe fn exscan<'a>(
        &self,
        form: impl Into<Form<'a>>,
        send: Option<*const u8>,
        receive: *mut u8,
        count: usize,
        reduction: Reduction,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.prefix(form.into(), Kind::Exscan, Vectors::new(send, receive, count, reduction)?) }
    }
}

impl Collectives {
    #[inline]
    fn is_root(&self, root: Rank) -> Result<bool> {
        let size = self.team.size();
        if root.0 < size { Ok(root == self.team.rank()) } else { Err(Error::InvalidRoot { root, size }.boxed()) }
    }

    /// How many ranks this one has blocks for.
    #[inline]
    fn partners(&self, form: &Form) -> u32 {
        let size = self.team.size();
        form.halves.map_or(size, |halves| halves.seen_by(self.team.rank().0, size)[1].len() as u32)
    }

    /// The sides of a gather or scatter: the one that each rank has, and the one that only the root has.
    fn rooted_sides<'a>(
        &self,
        form: &Form,
        one: Option<Buffer>,
        many: Blocks<'a>,
        root: Rank,
    ) -> Result<(Side<'a>, Side<'a>)> {
        match (self.is_root(root)?, one) {
            (true, _) => Ok((one.map_or(Side::UNUSED, Side::One), Side::many(many, self.partners(form))?)),
            (false, Some(one)) => Ok((Side::One(one), Side::UNUSED)),
            (false, None) => Err(Error::InPlace { root }.boxed()),
        }
    }

    unsafe fn visit(
        &self,
        form: Form,
        kind: Kind,
        neighbours: &Neighbours,
        input: Side,
        receive: Blocks,
    ) -> Result<()> {
        let output = Side::many(receive, neighbours.sources.len() as u32)?;
        let order = Order::moving(kind, Blocks::ROOTS_EACH, Movement::new(input, output, false));
        // SAFETY: the caller's promise.
        unsafe { self.carry_out(form, Order { neighbours: Some(neighbours), ..order }) }
    }

    unsafe fn prefix(&self, form: Form, kind: Kind, vectors: Vectors) -> Result<()> {
        if form.halves.is_some() {
            return Err(Error::Unsuitable("a scan has no meaning on an intercommunicator").boxed());
        }
        // SAFETY: the caller's promise.
        unsafe { self.carry_out(form, Order::reducing(kind, vectors)) }
    }
}

#[inline]
fn within_if<'a>(in_place: bool, form: impl Into<Form<'a>>) -> Result<Form<'a>> {
    match form.into() {
        Form { halves: Some(_), .. } if in_place => {
            Err(Error::Unsuitable("a collective on an intercommunicator cannot work in place").boxed())
        }
        form => Ok(form),
    }
}

impl<'a> Order<'a> {
    /// `telling` is an argument whose variant all ranks share.
    #[inline]
    pub(crate) fn moving(kind: Kind, telling: Blocks, movement: Movement<'a>) -> Order<'a> {
        let is_uniform = matches!(telling, Blocks::Uniform { .. });
        let question = Question { is_uniform, ..Question::new(kind, if is_uniform { movement.unit() } else { 0 }) };
        Order::new(question, Operands::Movement(movement))
    }

    #[inline]
    pub(crate) fn reducing(kind: Kind, vectors: Vectors<'a>) -> Order<'a> {
        let is_dense = vectors.is_dense() && vectors.datatype.size() <= hall::LONGEST_ELEMENT;
        let question = Question { commutes: vectors.commutes(), is_dense, ..Question::new(kind, vectors.len()) };
        Order::new(question, Operands::Vectors(vectors))
    }
}
