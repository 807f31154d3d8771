//! Error classes, codes and strings, and those that a program adds.

use std::collections::BTreeMap;
use std::ffi::c_char;

use ironrail::Result;

use crate::argument::{Array, Out};
use crate::code::{self, ADDED, Added};
use crate::{Abi, Calls};

impl<A: Abi> Calls<A> {
    /// `MPI_Error_class`.
    pub fn error_class(errorcode: i32, errorclass: Out<i32>) -> Result<()> {
        code::explain::<A>(errorcode).map(|(class, _)| errorclass.set(class))
    }

    /// `MPI_Error_string`.
    pub fn error_string(errorcode: i32, string: Array<c_char>, resultlen: Out<i32>) -> Result<()> {
        // SAFETY: the standard asks for this much room.
        resultlen.set(unsafe { string.write(&code::explain::<A>(errorcode)?.1, A::MAX_ERROR_STRING.into()) }?);
        Ok(())
    }

    /// `MPI_Add_error_class`.
    pub fn add_error_class(errorclass: Out<i32>) -> Result<()> {
        add::<A>(None).map(|class| errorclass.set(class))
    }

    /// `MPI_Add_error_code`.
    pub fn add_error_code(errorclass: i32, errorcode: Out<i32>) -> Result<()> {
        if errorclass == A::SUCCESS || !code::explain::<A>(errorclass).is_ok_and(|(class, _)| class == errorclass) {
            return Err(error!(
                Arg,
                "{errorclass} is not an error class; give an MPI_ERR_ constant, or one from MPI_Add_error_class"
            ));
        }
        add::<A>(Some(errorclass)).map(|code| errorcode.set(code))
    }

    /// `MPI_Add_error_string`.
    pub fn add_error_string(errorcode: i32, string: &[u8]) -> Result<()> {
        if string.len() > A::MAX_ERROR_STRING as usize {
            return Err(error!(Arg, "the string has {} bytes; the limit is {}", string.len(), A::MAX_ERROR_STRING));
        }
        find(&mut ADDED.lock().codes, errorcode).map(|added| added.text = Some(string.into()))
    }

    /// `MPI_Remove_error_string`.
    pub fn remove_error_string(errorcode: i32) -> Result<()> {
        let text = find(&mut ADDED.lock().codes, errorcode)?.text.take();
        text.map(drop).ok_or_else(|| error!(Arg, "error code {errorcode} has no string to remove"))
    }

    /// `MPI_Remove_error_code`.
    pub fn remove_error_code(errorcode: i32) -> Result<()> {
        remove(errorcode, false)
    }

    /// `MPI_Remove_error_class`.
    pub fn remove_error_class(errorclass: i32) -> Result<()> {
        remove(errorclass, true)
    }
}

/// A new code of `class`, or a new class.
fn add<A: Abi>(class: Option<i32>) -> Result<i32> {
    let mut all = ADDED.lock();
    let code =
        A::ERR_LASTCODE.checked_add(all.count + 1).ok_or_else(|| error!(Other, "all error codes have been used"))?;
    all.count += 1;
    all.codes.insert(code, Added { class: class.unwrap_or(code), text: None });
    Ok(code)
}

fn find(codes: &mut BTreeMap<i32, Added>, code: i32) -> Result<&mut Added> {
    codes.get_mut(&code).ok_or_else(|| error!(Arg, "{code} is not an error code or class that the program has added"))
}

fn remove(code: i32, is_class: bool) -> Result<()> {
    let codes = &mut ADDED.lock().codes;
    let added = find(codes, code)?;
    if (added.class == code) != is_class {
        return Err(error!(
            Arg,
            "{code} is not an error {}",
            if is_class { "class, but a code" } else { "code, but a class" }
        ));
    }
    if added.text.is_some() {
        return Err(error!(Arg, "{code} still has a string; call MPI_Remove_error_string first"));
    }
    if let Some((member, _)) = codes.iter().find(|&(&other, added)| added.class == code && other != code) {
        return Err(error!(Arg, "class {code} still has the code {member}; call MPI_Remove_error_code first"));
    }
    codes.remove(&code);
    Ok(())
}
