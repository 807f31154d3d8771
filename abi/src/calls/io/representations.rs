//! Data representations: the standard's three, and those that a program registers.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use ironrail::Result;
use ironrail::raw::{self, Data, Datatype};
use ironrail_io::raw::{Codec, External32};
use parking_lot::Mutex;

use crate::argument::{Callback, Integer};
use crate::handle::{DeferredType, KeptType};
use crate::{Abi, Calls, Handle};

type ConversionFunction<A, N> = unsafe extern "C" fn(*mut c_void, Handle<A>, N, *mut c_void, i64, *mut c_void) -> i32;
type ExtentFunction<A> = unsafe extern "C" fn(Handle<A>, *mut isize, *mut c_void) -> i32;

/// Converts all of the memory at an address, of so many basic values of a datatype, to or from bytes.
type Conversion = Box<dyn Fn(usize, u32, usize, &mut [u8]) -> Result<()> + Send + Sync>;

static REGISTERED: Mutex<BTreeMap<Vec<u8>, Arc<Registered>>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
pub(super) enum Representation {
    /// Under this name.
    Native(&'static [u8]),
    External32,
    Registered(Arc<Registered>),
}

pub(super) struct Registered {
    name: Vec<u8>,
    /// Without one, the bytes are those in memory.
    read: Option<Conversion>,
    write: Option<Conversion>,
    /// The bytes that the predefined type with this handle takes.
    extent: Box<dyn Fn(u32) -> Result<usize> + Send + Sync>,
}

impl Representation {
    pub const NATIVE: Representation = Representation::Native(b"native");

    pub fn named(name: &[u8]) -> Result<Representation> {
        let standard = [Representation::NATIVE, Representation::Native(b"internal"), Representation::External32];
        let found = standard.into_iter().find(|known| known.name().eq_ignore_ascii_case(name));
        found.or_else(|| REGISTERED.lock().get(name).cloned().map(Representation::Registered)).ok_or_else(|| {
            error!(
                UnsupportedDatarep,
                "datarep is \"{}\"; give native, internal, external32, or a name from MPI_Register_datarep",
                name.escape_ascii()
            )
        })
    }

    pub fn name(&self) -> &[u8] {
        match self {
            Representation::Native(name) => name,
            Representation::External32 => b"external32",
            Representation::Registered(registered) => &registered.name,
        }
    }

    pub fn is_native(&self) -> bool {
        matches!(self, Representation::Native(_))
    }

    /// The bytes that a predefined type takes in the file.
    pub fn len_of<A: Abi>(&self, handle: Handle<A>) -> Result<usize> {
        let layout = DeferredType { handle, name: "datatype" }.get_any()?.layout;
        match self {
            Representation::Native(_) => Ok(layout.size()),
            Representation::External32 => raw::Representation::External32.packed_len(1, layout),
            Representation::Registered(registered) => (registered.extent)(handle.bits() as u32),
        }
    }

    /// What converts `data`, whose type this is.
    pub fn codec<A: Abi>(&self, data: Data<'_>, datatype: &DeferredType<A>) -> Result<Option<Box<dyn Codec>>> {
        let registered = match self {
            Representation::Native(_) => return Ok(None),
            Representation::External32 => return External32::boxed(data).map(Some),
            Representation::Registered(registered) => registered.clone(),
        };
        data.buffer()?;
        Ok(Some(Box::new(Converter {
            registered,
            address: data.address.expose_provenance(),
            count: data.count as usize,
            file_len: self.shape::<A>(datatype.get_any()?)?.size(),
            layout: data.datatype.clone(),
            datatype: KeptType::new::<A>(datatype.get()?),
            lend: |datatype, call| datatype.lend::<A>(|lent| call(lent.handle)),
        })))
    }
}

/// One access in a registered representation.
struct Converter {
    registered: Arc<Registered>,
    address: usize,
    count: usize,
    /// Of one element.
    file_len: usize,
    layout: Datatype,
    datatype: KeptType,
    lend: fn(&KeptType, &mut dyn FnMut(u32)),
}

impl Converter {
    /// Has the program convert the first `count` elements, if it gave a function for that. If not, they are packed as they are.
    fn convert(
        &self,
        conversion: &Option<Conversion>,
        count: usize,
        bytes: &mut [u8],
        copy: impl FnOnce(raw::Packed, Data) -> Result<usize>,
    ) -> Result<usize> {
        let (len, mut outcome) = (count * self.layout.size(), Ok(()));
        match conversion {
            _ if len == 0 => {}
            Some(convert) => {
                let values = self.layout.basic_elements_in(len).expect("they are whole elements");
                (self.lend)(&self.datatype, &mut |handle| outcome = convert(self.address, handle, values, bytes));
            }
            None if self.file_len != self.layout.size() => {
                let (name, file, memory) = (self.registered.name.escape_ascii(), self.file_len, self.layout.size());
                outcome = Err(error!(
                    Conversion,
                    "\"{name}\" has no conversion function, but gives {file} bytes to a type of {memory}"
                ));
            }
            None => {
                let packed = raw::Packed { address: bytes.as_mut_ptr(), size: bytes.len() as i64, position: 0 };
                copy(packed, Data::new(ptr::with_exposed_provenance(self.address), count as i64, &self.layout))?;
            }
        }
        outcome.map(|()| len)
    }
}

impl Codec for Converter {
    fn file_len(&self) -> usize {
        self.count.saturating_mul(self.file_len)
    }

    unsafe fn encode(&self, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        self.convert(&self.registered.write, self.count, bytes, |packed, data| unsafe {
            raw::Representation::Native.pack(data, packed)
        })
        .map(drop)
    }

    unsafe fn decode(&self, bytes: &mut [u8]) -> Result<usize> {
        let count = bytes.len().checked_div(self.file_len).unwrap_or(0);
        // SAFETY: the caller's promise.
        self.convert(&self.registered.read, count, bytes, |packed, data| unsafe {
            raw::Representation::Native.unpack(packed, data)
        })
    }
}

fn word(address: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address)
}

fn conversion<A: Abi, N: Integer>(Callback(function): Callback<ConversionFunction<A, N>>, extra: usize) -> Conversion {
    Box::new(move |address, handle, values, bytes| {
        let too_many = |_| error!(ValueTooLarge, "{values} values are too many to convert; use MPI_Register_datarep_c");
        let count = N::try_from(values as i64).map_err(too_many)?;
        // SAFETY: the promise of `Callback`; the bytes are as many as the program's extents add up to.
        match unsafe { function(word(address), Handle::new(handle), count, bytes.as_mut_ptr().cast(), 0, word(extra)) }
        {
            code if code == A::SUCCESS => Ok(()),
            code => Err(error!(Conversion, "the representation's conversion function returned {code}")),
        }
    })
}

impl<A: Abi> Calls<A> {
    /// `MPI_Register_datarep`.
    pub fn register_datarep<N: Integer>(
        datarep: &[u8],
        read: Option<Callback<ConversionFunction<A, N>>>,
        write: Option<Callback<ConversionFunction<A, N>>>,
        Callback(extent): Callback<ExtentFunction<A>>,
        extra_state: *mut c_void,
    ) -> Result<()> {
        let (name, extra) = (datarep.escape_ascii(), extra_state.expose_provenance());
        if !(1..A::MAX_DATAREP_STRING as usize).contains(&datarep.len()) {
            return Err(error!(
                Arg,
                "datarep has {} bytes; a name has 1 to {}",
                datarep.len(),
                A::MAX_DATAREP_STRING - 1
            ));
        }
        let extent = Box::new(move |handle| {
            let mut len = 0;
            // SAFETY: the promise of `Callback`.
            match unsafe { extent(Handle::new(handle), &mut len, word(extra)) } {
                code if code == A::SUCCESS && len > 0 => Ok(len as usize),
                code => Err(error!(
                    Conversion,
                    "the representation's extent function returned {code}, and an extent of {len}"
                )),
            }
        });
        let [read, write] = [read, write].map(|function| function.map(|function| conversion(function, extra)));
        let registered = Arc::new(Registered { name: datarep.into(), read, write, extent });
        let is_new = Representation::named(datarep).is_err()
            && Arc::ptr_eq(REGISTERED.lock().entry(datarep.into()).or_insert(registered.clone()), &registered);
        is_new
            .then_some(())
            .ok_or_else(|| error!(DupDatarep, "there is a representation \"{name}\" already; choose another name"))
    }
}
