//! Values that a program caches on a window. A value's type is its key, and its `Drop` is the delete callback.

use std::any::{Any, TypeId};
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Window;
use crate::Element;

pub(super) type Attributes = Mutex<FxHashMap<TypeId, Arc<dyn Any + Send + Sync>>>;

impl<T: Element> Window<'_, T> {
    /// Keeps a value with this rank's window until that is freed or dropped, and gives the one of the same type that it
    /// replaces (`MPI_Win_set_attr`). A library that uses a private type has a key that nobody else can name.
    ///
    /// ```
    /// struct Generation(u32);
    /// # ironrail::run(|world| {
    /// let window = world.allocate_window::<u8>(8)?;
    /// window.set_attribute(Generation(3));
    /// assert_eq!(window.attribute::<Generation>().unwrap().0, 3);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn set_attribute<A: Any + Send + Sync>(&self, value: A) -> Option<Arc<A>> {
        self.parts.attributes.lock().insert(TypeId::of::<A>(), Arc::new(value))?.downcast().ok()
    }

    /// The value of this type (`MPI_Win_get_attr`).
    pub fn attribute<A: Any + Send + Sync>(&self) -> Option<Arc<A>> {
        self.parts.attributes.lock().get(&TypeId::of::<A>()).cloned()?.downcast().ok()
    }

    /// Takes the value of this type away (`MPI_Win_delete_attr`).
    pub fn remove_attribute<A: Any + Send + Sync>(&self) -> Option<Arc<A>> {
        self.parts.attributes.lock().remove(&TypeId::of::<A>())?.downcast().ok()
    }
}
