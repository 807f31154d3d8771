//! A datatype as bytes, for a peer that moves this process's memory itself.
//!
//! ```text
//! | version | postcard: primitive, lower bound, extent, nodes (each after those that it names), the element |
//! ```
//!
//! Decoding calls the public constructors, so whatever the bytes say, the result is a valid type in normal form.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::geometry::{Node, Parts, Piece};
use crate::signature::Signature;
use crate::{Datatype, Error, Primitive};

/// Changes with the structures below, and with the order of [`Primitive`].
const VERSION: u8 = 1;

#[derive(Serialize, Deserialize)]
struct Form {
    primitive: Option<u8>,
    lower_bound: isize,
    extent: isize,
    nodes: Vec<NodeForm>,
    element: PieceForm,
}

#[derive(Serialize, Deserialize)]
enum NodeForm {
    /// (distance from the end of the run before, length)
    Runs(Vec<(isize, usize)>),
    Pieces(Vec<PieceForm>),
}

#[derive(Serialize, Deserialize)]
struct PieceForm {
    offset: isize,
    count: usize,
    stride: isize,
    body: BodyForm,
}

#[derive(Serialize, Deserialize)]
enum BodyForm {
    Run(usize),
    Node(usize),
}

impl Datatype {
    /// Appends the type's wire form. It does not grow with the count of a regular type.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let layout = self.layout();
        let mut encoder = Encoder::default();
        encoder.add_nodes(&layout.element);
        let form = Form {
            primitive: self.sole_primitive().map(|primitive| primitive as u8),
            lower_bound: layout.lower_bound,
            extent: layout.extent,
            element: encoder.piece(&layout.element),
            nodes: encoder.nodes,
        };
        out.push(VERSION);
        *out = postcard::to_extend(&form, std::mem::take(out)).expect("a vector takes any number of bytes");
    }

    /// The type that `bytes` encode, with an identity of its own. It has the original's layout, bounds and sole
    /// primitive; the data of a mixed type becomes bytes. Time and memory are linear in the length of `bytes`.
    pub fn decode(bytes: &[u8]) -> Result<Datatype, Error> {
        let Some((&VERSION, bytes)) = bytes.split_first() else {
            return Err(Error::Malformed("its version is unknown"));
        };
        let Ok((form, [])) = postcard::take_from_bytes::<Form>(bytes) else {
            return Err(Error::Malformed("it is cut short or garbled"));
        };
        form.build().ok_or(Error::Malformed("it describes no valid type"))
    }
}

#[derive(Default)]
struct Encoder {
    nodes: Vec<NodeForm>,
    numbers: FxHashMap<*const Node, usize>,
}

impl Encoder {
    /// Adds each node under `piece` once, after its children.
    fn add_nodes(&mut self, piece: &Piece) {
        let mut stack: Vec<_> = piece.body.node().map(|node| (node, false)).into_iter().collect();
        while let Some((node, has_children_added)) = stack.pop() {
            let form = match &node.parts {
                _ if self.numbers.contains_key(&std::ptr::from_ref(node)) => continue,
                Parts::Runs(runs) => {
                    let ends = runs.iter().map(|run| run.offset + run.len as isize);
                    let steps = runs.iter().zip([0].into_iter().chain(ends));
                    NodeForm::Runs(steps.map(|(run, end)| (run.offset - end, run.len)).collect())
                }
                Parts::Pieces(pieces) if has_children_added => {
                    NodeForm::Pieces(pieces.iter().map(|piece| self.piece(piece)).collect())
                }
                Parts::Pieces(pieces) => {
                    stack.push((node, true));
                    stack.extend(pieces.iter().filter_map(|piece| Some((piece.body.node()?, false))));
                    continue;
                }
            };
            self.numbers.insert(node, self.nodes.len());
            self.nodes.push(form);
        }
    }

    fn piece(&self, &Piece { offset, count, stride, ref body }: &Piece) -> PieceForm {
        let body = match body.node() {
            Some(node) => BodyForm::Node(self.numbers[&std::ptr::from_ref(node)]),
            None => BodyForm::Run(body.measure().size),
        };
        PieceForm { offset, count, stride, body }
    }
}

impl Form {
    fn build(&self) -> Option<Datatype> {
        let mut nodes = Vec::new();
        for node in &self.nodes {
            nodes.push(match node {
                NodeForm::Pieces(pieces) => build_list(pieces, &nodes)?,
                NodeForm::Runs(runs) => {
                    // A sum that wraps gives some other displacement, which is checked like any.
                    let blocks = runs.iter().scan(0, |end: &mut isize, &(step, len)| {
                        let offset = end.wrapping_add(step);
                        *end = offset.wrapping_add_unsigned(len);
                        Some((len, offset))
                    });
                    Datatype::BYTE.hindexed(blocks).ok()?
                }
            });
        }
        let bytes = build_list(std::slice::from_ref(&self.element), &nodes)?;
        let bytes = bytes.resized(self.lower_bound, self.extent).ok()?;
        let signature = match self.primitive {
            None => Signature::Untyped,
            Some(number) => {
                let primitive = Primitive::ALL.get(usize::from(number));
                Signature::Sole(*primitive.filter(|primitive| bytes.size().is_multiple_of(primitive.size()))?)
            }
        };
        Datatype::assemble(bytes.layout().bounds, signature, bytes.layout().element.clone()).ok()
    }
}

fn build_list(pieces: &[PieceForm], nodes: &[Datatype]) -> Option<Datatype> {
    let vector = |piece: &PieceForm| match piece.body {
        BodyForm::Run(len) => Datatype::BYTE.hvector(piece.count, len, piece.stride).ok(),
        BodyForm::Node(number) => nodes.get(number)?.hvector(piece.count, 1, piece.stride).ok(),
    };
    let vectors = pieces.iter().map(vector).collect::<Option<Vec<_>>>()?;
    Datatype::structure(pieces.iter().zip(&vectors).map(|(piece, vector)| (1, piece.offset, vector))).ok()
}
