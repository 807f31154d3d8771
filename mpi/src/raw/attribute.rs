//! Attributes: words that a program caches on communicators, datatypes and windows, under keys of its own.
//!
//! No lock is held while a callback runs, because a callback may make any MPI call.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::error::{Error, Result, error};

/// The first number of a program's key. Those below are left to the predefined keys of the ABIs.
const FIRST_KEY: i32 = 1024;

/// The kinds of object that a key or an error handler can be made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    /// Communicators.
    Comm,
    /// Datatypes.
    Datatype,
    /// Windows.
    Window,
    /// Files, which have no attributes.
    File,
    /// Sessions, which have none either.
    Session,
}

impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            ObjectKind::Comm => "communicators",
            ObjectKind::Datatype => "datatypes",
            ObjectKind::Window => "windows",
            ObjectKind::File => "files",
            ObjectKind::Session => "sessions",
        })
    }
}

/// What a key's callback is told.
#[derive(Clone, Copy, Debug)]
pub struct Attribute {
    /// The word by which the binding knows the object.
    pub handle: usize,
    /// The key's number.
    pub key: i32,
    /// The value.
    pub value: usize,
}

/// Gives the value, if any, that an object's duplicate gets.
pub type CopyCallback = dyn Fn(Attribute) -> Result<Option<usize>> + Send + Sync;

/// Is told that a value goes. If it fails, the value stays.
pub type DeleteCallback = dyn Fn(Attribute) -> Result<()> + Send + Sync;

/// A key. It lasts until the program has freed it and no object has a value under it.
pub struct Key {
    number: i32,
    kind: ObjectKind,
    copy: Box<CopyCallback>,
    delete: Box<DeleteCallback>,
}

struct Keys {
    /// Each key, and the program's reference to it.
    by_number: BTreeMap<i32, (Weak<Key>, Option<Arc<Key>>)>,
    next: i32,
}

/// Dropping a key takes this lock.
static KEYS: Mutex<Keys> = Mutex::new(Keys { by_number: BTreeMap::new(), next: FIRST_KEY });

impl Key {
    /// Makes a key, and gives its number, which is never used again.
    pub fn create(kind: ObjectKind, copy: Box<CopyCallback>, delete: Box<DeleteCallback>) -> Result<i32> {
        let mut keys = KEYS.lock();
        let number = keys.next;
        keys.next = number.checked_add(1).ok_or_else(|| error!(Other, "all attribute keys have been used"))?;
        let key = Arc::new(Key { number, kind, copy, delete });
        keys.by_number.insert(number, (Arc::downgrade(&key), Some(key)));
        Ok(number)
    }

    /// The key with this number.
    pub fn find(kind: ObjectKind, number: i32) -> Result<Arc<Key>> {
        let key = KEYS.lock().by_number.get(&number).and_then(|(key, _)| key.upgrade());
        match key {
            Some(key) if key.kind == kind => Ok(key),
            Some(key) => Err(error!(Keyval, "{number} is an attribute key of {}, and not of {kind}", key.kind)),
            None => Err(unknown(kind, number)),
        }
    }

    /// Gives up the program's reference, if it still has one: a library's delete function may free its key each time.
    pub fn free(&self) {
        let _dropped_outside_the_lock =
            KEYS.lock().by_number.get_mut(&self.number).and_then(|(_, reference)| reference.take());
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        KEYS.lock().by_number.remove(&self.number);
    }
}

fn unknown(kind: ObjectKind, number: i32) -> Error {
    match number < FIRST_KEY {
        true => error!(Keyval, "{number} is not an attribute key that the program has made for {kind}"),
        false => error!(Keyval, "{number} is not an attribute key of {kind}; has it been freed?"),
    }
}

/// One object's attributes, in the order in which they were set. `handle` is what callbacks are to call the object.
#[derive(Default)]
pub struct Attributes(Mutex<Vec<(Arc<Key>, usize)>>);

impl Attributes {
    /// None.
    pub const fn new() -> Attributes {
        Attributes(Mutex::new(Vec::new()))
    }

    /// The value under a key.
    pub fn get(&self, key: &Key) -> Option<usize> {
        self.0.lock().iter().find(|(known, _)| known.number == key.number).map(|&(_, value)| value)
    }

    /// Deletes the value under a key, and sets another.
    pub fn set(&self, handle: usize, key: Arc<Key>, value: usize) -> Result<()> {
        self.delete(handle, &key)?;
        let mut all = self.0.lock();
        // Another thread may have set one meanwhile.
        all.retain(|(known, _)| known.number != key.number);
        all.push((key, value));
        Ok(())
    }

    /// Deletes the value under a key, if there is one.
    pub fn delete(&self, handle: usize, key: &Key) -> Result<()> {
        let Some(value) = self.get(key) else { return Ok(()) };
        (key.delete)(Attribute { handle, key: key.number, value })?;
        self.0.lock().retain(|(known, _)| known.number != key.number);
        Ok(())
    }

    /// Deletes every value, the newest first. It stops at a callback that fails.
    pub fn clear(&self, handle: usize) -> Result<()> {
        let newest = || self.0.lock().last().map(|(key, _)| Arc::clone(key));
        std::iter::from_fn(newest).try_for_each(|key| self.delete(handle, &key))
    }

    /// Gives a duplicate what the keys' callbacks want it to have. If one fails, what was copied is deleted again.
    pub fn copy_to(&self, handle: usize, duplicate: &Attributes, its_handle: usize) -> Result<()> {
        let keys: Vec<_> = self.0.lock().iter().map(|(key, _)| Arc::clone(key)).collect();
        let copy = |key: &Arc<Key>| {
            if let Some(value) = self.get(key)
                && let Some(value) = (key.copy)(Attribute { handle, key: key.number, value })?
            {
                duplicate.0.lock().push((Arc::clone(key), value));
            }
            Ok(())
        };
        keys.iter().try_for_each(copy).inspect_err(|_| {
            for key in keys.iter().rev() {
                let _hidden_by_the_cause = duplicate.delete(its_handle, key);
            }
        })
    }
}
