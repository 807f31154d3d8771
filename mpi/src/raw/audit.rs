//! `IRONRAIL_CHECK` for collectives: before each, the ranks exchange what they claim it to be.
//!
//! The exchange never blocks, so that it meets that of a rank which has made another form of the call. A blocking collective
//! waits for it. Any other has no way to return a late error, so it ends the job.

use std::fmt;
use std::task::Poll;

use ironrail_collectives::{Blocks, Form, Kind, Life};
use ironrail_datatype::{Primitive, Stamp};
use ironrail_transport::{self as transport, Endpoint, Rank, Task};

use super::collective::failure;
use super::{Call, Data, Runtime};
use crate::error::{Error, ErrorClass, Result, error};

const UNKNOWN: u64 = u64::MAX;
const FORMS: [&str; 3] = ["", "a non-blocking ", "a persistent "];

/// The block that a rank sends or receives, where the call makes all of them alike.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
struct Load {
    len: u64,
    stamp: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Claim {
    kind: u64,
    /// An index of [`FORMS`].
    form: u64,
    root: u64,
    loads: [Load; 2],
}

impl Load {
    fn of(data: Option<Data<'_>>) -> Load {
        let len = |data: Data<'_>| usize::try_from(data.count).ok()?.checked_mul(data.datatype.size());
        match data.and_then(|data| Some((len(data)?, data.datatype))) {
            Some((len, datatype)) => Load { len: len as u64, stamp: datatype.stamp(len).0.into() },
            None => Load { len: UNKNOWN, stamp: 0 },
        }
    }

    fn stamp(self) -> Stamp {
        Stamp(self.stamp as u32)
    }
}

impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of {}", self.len, self.stamp())
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = Kind::ALL.get(self.kind as usize).map_or_else(|| "something else".into(), Kind::to_string);
        write!(f, "{}{kind}", FORMS.get(self.form as usize).unwrap_or(&""))
    }
}

impl Call<'_> {
    /// Compares this call with the other ranks', if the settings ask for that. It refuses one while the job is quiesced.
    #[inline(always)]
    pub(super) fn audit<'a>(
        self,
        kind: Kind,
        root: Option<Rank>,
        blocks: impl FnOnce() -> [Option<Data<'a>>; 2],
    ) -> Result<()> {
        if self.comm.runtime().is_wary() { self.exchange_claims(kind, root, blocks()) } else { Ok(()) }
    }

    #[cold]
    #[inline(never)]
    fn exchange_claims(self, kind: Kind, root: Option<Rank>, blocks: [Option<Data<'_>>; 2]) -> Result<()> {
        let (comm, runtime) = (self.comm, self.comm.runtime());
        runtime.check_not_quiesced()?;
        // Another job may not be checking.
        if !runtime.settings.check || !comm.is_native() {
            return Ok(());
        }
        // Two groups may send each other blocks of different lengths.
        let is_even = !comm.is_inter() || !matches!(kind, Kind::Allgather | Kind::Alltoall);
        let own = Claim {
            kind: Kind::ALL.iter().position(|&other| other == kind).unwrap_or_default() as u64,
            form: self.form.life().map_or(0, |life| 1 + life as u64),
            root: root.map_or(UNKNOWN, |root| root.0.into()),
            loads: blocks.map(|block| Load::of(block.filter(|_| is_even))),
        };
        let (mut claims, slot) = (vec![own; comm.whole().size() as usize], Default::default());
        let (base, datatype) = (claims.as_mut_ptr().cast(), Primitive::Byte.datatype());
        let (form, each) = (
            Form::planned(&runtime.endpoint, Life::Once, &slot),
            Blocks::Uniform { base, count: size_of::<Claim>(), datatype },
        );
        // SAFETY: there is a claim for each rank, any bytes make one, and they are kept until the exchange has ended.
        let exchange = unsafe {
            comm.collectives.allgather(form, None, each).map_err(failure)?;
            slot.into_inner().expect("a collective was called").start(&runtime.endpoint)
        };
        if self.is_blocking() {
            return runtime.endpoint.wait(exchange).map_err(Error::transport).and_then(|_| compare(&claims));
        }
        runtime.endpoint.detach(runtime.endpoint.spawn(Box::new(Audit { runtime, exchange: Some(exchange), claims })));
        Ok(())
    }
}

struct Audit {
    runtime: &'static Runtime,
    exchange: Option<transport::Request>,
    claims: Vec<Claim>,
}

impl Task for Audit {
    fn advance(&mut self, endpoint: &Endpoint) -> Poll<transport::Result<()>> {
        let Some(exchange) = self.exchange.take_if(|exchange| exchange.is_complete()) else { return Poll::Pending };
        Poll::Ready(endpoint.wait(exchange).map(|_| {
            if let Err(error) = compare(&self.claims) {
                self.runtime.abort(error.class().code(), &error.to_string());
            }
        }))
    }
}

/// Every rank finds the same fault.
fn compare(claims: &[Claim]) -> Result<()> {
    let (all, first) = (claims.iter().enumerate(), claims[0]);
    if let Some((rank, other)) = all.clone().find(|(_, it)| (it.kind, it.form) != (first.kind, first.form)) {
        return Err(error!(
            NotSame,
            "rank 0 has called {first} where rank {rank} has called {other}; make the calls in one order"
        ));
    }
    let mut roots = all.clone().map(|(rank, claim)| (rank, claim.root)).filter(|&(_, root)| root != UNKNOWN);
    if let Some((one, root)) = roots.next()
        && let Some((rank, other)) = roots.find(|&(_, other)| other != root)
    {
        return Err(error!(
            Root,
            "the root of {first} is {root} on rank {one}, and {other} on rank {rank}; all must give the same"
        ));
    }
    let loads =
        all.flat_map(|(rank, claim)| claim.loads.map(|load| (rank, load))).filter(|(_, load)| load.len != UNKNOWN);
    let typed = loads.clone().find(|(_, load)| load.stamp() != Stamp::NONE);
    let Some((one, model)) = typed.or_else(|| loads.clone().next()) else { return Ok(()) };
    match loads.into_iter().find(|(_, load)| load.len != model.len || load.stamp().contradicts(model.stamp())) {
        Some((rank, load)) => Err(Error::new(
            if load.len == model.len { ErrorClass::Type } else { ErrorClass::NotSame },
            format_args!(
                "a block of {first} is {model} on rank {one}, and {load} on rank {rank}; counts and types must match"
            ),
        )),
        None => Ok(()),
    }
}
