//! Spawning, ports and published names.

use std::ffi::{CStr, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use ironrail::Result;
use ironrail::raw::{self, Comm, Info, Program};
use parking_lot::Mutex;

use super::info::Hints;
use crate::argument::{Array, Deferred, Out};
use crate::{Abi, Argument, Calls, Handle, code};

impl<A: Abi> Calls<A> {
    /// `MPI_Comm_spawn`.
    pub fn comm_spawn(
        command: RootString,
        argv: Arguments,
        maxprocs: i64,
        info: Deferred<Hints>,
        root: i64,
        comm: &Comm,
        intercomm: Out<Handle<A>>,
        errcodes: Array<i32>,
    ) -> Result<()> {
        let programs = || Ok(vec![program(command.get()?, argv, maxprocs, info.0?)]);
        report_spawn(comm.spawn(root, programs), intercomm, errcodes)
    }

    /// `MPI_Comm_spawn_multiple`.
    pub fn comm_spawn_multiple(
        count: i32,
        commands: Array<*mut c_char>,
        argvs: Array<*mut *mut c_char>,
        maxprocs: Array<i32>,
        infos: Array<Handle<A>>,
        root: i64,
        comm: &Comm,
        intercomm: Out<Handle<A>>,
        errcodes: Array<i32>,
    ) -> Result<()> {
        // SAFETY: at the root, `count` is the length of each array, whose elements are what their conversions need.
        let nth = |index: usize| unsafe {
            let command = <&[u8] as Argument<A, _>>::convert(
                commands.cells(index + 1)?[index].get().cast_const(),
                commands.name,
            )?;
            let argv =
                if argvs.is(A::ARGVS_NULL) { std::ptr::null_mut() } else { argvs.cells(index + 1)?[index].get() };
            let info = Hints::convert(infos.cells(index + 1)?[index].get(), infos.name)?;
            Ok(program(command, Arguments(argv), maxprocs.cells(index + 1)?[index].get().into(), info))
        };
        report_spawn(comm.spawn(root, || (0..count.max(0) as usize).map(nth).collect()), intercomm, errcodes)
    }

    /// `MPI_Comm_get_parent`, which gives the same handle each time.
    pub fn comm_get_parent(parent: Out<Handle<A>>) -> Result<()> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        match raw::runtime()?.parent() {
            Some(comm) if comm.handle() != 0 => parent.set(Handle::new(comm.handle() as u32)),
            comm => parent.set_comm(comm)?,
        }
        Ok(())
    }

    /// `MPI_Open_port`.
    pub fn open_port(_: Hints, port_name: Array<c_char>) -> Result<()> {
        let runtime = raw::runtime()?;
        let name = runtime.open_port()?;
        write_port::<A>(port_name, name.as_bytes()).inspect_err(|_| _ = runtime.close_port(name.as_bytes()))
    }

    /// `MPI_Close_port`.
    pub fn close_port(port_name: &[u8]) -> Result<()> {
        raw::runtime()?.close_port(port_name)
    }

    /// `MPI_Comm_accept`.
    pub fn comm_accept(
        port_name: RootString,
        info: Deferred<Hints>,
        root: i64,
        comm: &Comm,
        newcomm: Out<Handle<A>>,
    ) -> Result<()> {
        newcomm.set_comm(Some(comm.accept(root, port_name.at(root, comm, &info))?))
    }

    /// `MPI_Comm_connect`.
    pub fn comm_connect(
        port_name: RootString,
        info: Deferred<Hints>,
        root: i64,
        comm: &Comm,
        newcomm: Out<Handle<A>>,
    ) -> Result<()> {
        newcomm.set_comm(Some(comm.dial(root, port_name.at(root, comm, &info))?))
    }

    /// `MPI_Comm_join`.
    pub fn comm_join(fd: i32, intercomm: Out<Handle<A>>) -> Result<()> {
        intercomm.set_comm(Some(raw::runtime()?.join(fd)?))
    }

    /// `MPI_Comm_disconnect`.
    pub fn comm_disconnect(comm: Out<Handle<A>>) -> Result<()> {
        comm.take_comm()?.disconnect()
    }

    /// `MPI_Publish_name`.
    pub fn publish_name(service_name: &[u8], _: Hints, port_name: &[u8]) -> Result<()> {
        raw::runtime()?.publish(service_name, port_name)
    }

    /// `MPI_Unpublish_name`.
    pub fn unpublish_name(service_name: &[u8], _: Hints, port_name: &[u8]) -> Result<()> {
        raw::runtime()?.unpublish(service_name, port_name)
    }

    /// `MPI_Lookup_name`.
    pub fn lookup_name(service_name: &[u8], _: Hints, port_name: Array<c_char>) -> Result<()> {
        write_port::<A>(port_name, &raw::runtime()?.look_up(service_name)?)
    }
}

/// A list of strings that ends with a null pointer, or is one. It is read only at the root.
pub struct Arguments(*mut *mut c_char);

impl<A: Abi> Argument<A, *mut *mut c_char> for Arguments {
    unsafe fn convert(pointer: *mut *mut c_char, _: &'static str) -> Result<Self> {
        const { assert!(A::ARGV_NULL == 0) };
        Ok(Arguments(pointer))
    }
}

/// A string that is read only at the root. Elsewhere it may be any pointer.
pub struct RootString(*const c_char, &'static str);

impl<A: Abi> Argument<A, *const c_char> for RootString {
    unsafe fn convert(pointer: *const c_char, name: &'static str) -> Result<Self> {
        Ok(RootString(pointer, name))
    }
}

impl RootString {
    /// Only the root may call it.
    fn get(&self) -> Result<&[u8]> {
        // SAFETY: the promise of `convert`.
        (!self.0.is_null())
            .then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
            .ok_or_else(|| crate::argument::null(self.1))
    }

    /// A port's name and hints, if this is the root.
    fn at<'a>(&'a self, root: i64, comm: &Comm, info: &'a Deferred<Hints>) -> Result<(&'a [u8], Option<&'a Info>)> {
        if root != comm.rank().into() {
            return Ok((&[], None));
        }
        Ok((self.get()?, info.0.as_ref().map_err(Clone::clone)?.0.as_ref()))
    }
}

fn program(command: &[u8], Arguments(argv): Arguments, ranks: i64, info: Hints) -> Program {
    let text = |bytes| OsString::from(OsStr::from_bytes(bytes));
    // SAFETY: the promise of `convert`; nothing is read past the null pointer.
    let nth = |index| unsafe {
        (!argv.is_null() && !argv.add(index).read().is_null())
            .then(|| text(CStr::from_ptr(argv.add(index).read()).to_bytes()))
    };
    Program {
        command: text(command),
        arguments: (0..).map_while(nth).collect(),
        ranks,
        info: info.0.unwrap_or_default(),
    }
}

fn report_spawn<A: Abi>(
    (count, outcome): (usize, Result<Arc<Comm>>),
    intercomm: Out<Handle<A>>,
    errcodes: Array<i32>,
) -> Result<()> {
    intercomm.set_comm(outcome.clone().ok())?;
    if !errcodes.is(A::ERRCODES_IGNORE) {
        let code = outcome.as_ref().map_or_else(|error| code::record::<A>(None, error), |_| A::SUCCESS);
        // SAFETY: the standard asks for a code for each process that the root asked for.
        unsafe { errcodes.cells(count) }?.iter().for_each(|place| place.set(code));
    }
    outcome.map(drop)
}

fn write_port<A: Abi>(port_name: Array<c_char>, name: &[u8]) -> Result<()> {
    if name.len() >= A::MAX_PORT_NAME as usize {
        return Err(error!(
            Port,
            "the port's name has {} bytes, and this ABI allows {}",
            name.len(),
            A::MAX_PORT_NAME - 1
        ));
    }
    // SAFETY: the standard asks for this much room.
    unsafe { port_name.write(name, A::MAX_PORT_NAME.into()) }.map(drop)
}
