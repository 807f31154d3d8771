//! What the code that `#[derive(Element)]` writes needs of this crate.

use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::OnceLock;

pub use crate::element::sealed::Element;
use crate::raw::Datatype;

/// What a struct that derives `Element` may hold.
///
/// # Safety
/// Every bit pattern is a value, and the type is just the elements that `run` gives, one after the other.
#[diagnostic::on_unimplemented(
    message = "a field of type `{Self}` cannot be sent",
    label = "not a number, a struct that derives `Element`, or an array of those",
    note = "any bytes may arrive, so use an integer in place of a `bool`, a `char` or an enum"
)]
pub unsafe trait Field: Copy {
    /// How many elements it is, and of which type.
    fn run() -> (usize, &'static Datatype);

    /// See [`Element::store`].
    ///
    /// # Safety
    /// `to` is writable. It need not be aligned.
    unsafe fn store_field(self, to: *mut Self);
}

// SAFETY: the promise of `Element`.
#[diagnostic::do_not_recommend]
unsafe impl<T: crate::Element> Field for T {
    fn run() -> (usize, &'static Datatype) {
        (1, T::datatype())
    }

    #[inline]
    unsafe fn store_field(self, to: *mut T) {
        // SAFETY: the caller's promise.
        unsafe { self.store(to) }
    }
}

// SAFETY: an array is its elements, with nothing between them.
unsafe impl<F: Field, const N: usize> Field for [F; N] {
    fn run() -> (usize, &'static Datatype) {
        let (count, datatype) = F::run();
        (N * count, datatype)
    }

    #[inline]
    unsafe fn store_field(self, to: *mut Self) {
        for (index, field) in self.into_iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { field.store_field(to.cast::<F>().add(index)) };
        }
    }
}

// SAFETY: it has no bytes.
unsafe impl<T: ?Sized> Field for PhantomData<T> {
    fn run() -> (usize, &'static Datatype) {
        (0, u8::datatype())
    }

    #[inline]
    unsafe fn store_field(self, _: *mut Self) {}
}

/// A field's count, offset and type.
pub type Member = (usize, isize, &'static Datatype);

/// The field of type `F` at `offset`.
pub fn member<F: Field>(offset: usize) -> Member {
    let (count, datatype) = F::run();
    (count, offset as isize, datatype)
}

/// The datatypes of one struct. All the instances of a generic struct share its statics, so this is a list, which only
/// grows and is read without a lock.
#[derive(Default)]
pub struct Layouts(OnceLock<Box<Instance>>);

struct Instance {
    id: TypeId,
    datatype: Datatype,
    others: Layouts,
}

impl Layouts {
    /// None yet.
    pub const fn new() -> Layouts {
        Layouts(OnceLock::new())
    }

    /// The datatype of `T`, which is made from `members` when it is first needed.
    #[inline]
    pub fn of<T: 'static, const N: usize>(&self, members: fn() -> [Member; N]) -> &Datatype {
        const { assert!(size_of::<T>() > 0, "a struct of no bytes cannot be an `Element`") };
        let mut rest = self;
        loop {
            match rest.0.get() {
                Some(instance) if instance.id == TypeId::of::<T>() => return &instance.datatype,
                Some(instance) => rest = &instance.others,
                // `members` may extend this very list, as in `Pair<Pair<f64>>`, so it runs first.
                None => rest.offer(TypeId::of::<T>(), &members(), size_of::<T>()),
            }
        }
    }

    /// Fills this end of the list, unless another has meanwhile.
    #[cold]
    fn offer(&self, id: TypeId, members: &[Member], size: usize) {
        let datatype = Datatype::structure(members.iter().copied()).and_then(|fields| fields.resized(0, size as isize));
        let datatype = datatype.expect("a struct fits in the address space");
        _ = self.0.set(Box::new(Instance { id, datatype, others: Layouts::new() }));
    }
}
