//! Finding components, and opening them.

use std::error::Error as _;
use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ironrail_bootstrap::settings::COMPONENT_PREFIX;
use ironrail_datatype::{Kernel, Operator, Primitive, kernel};

use super::table::{self, Table};
use super::{Component, Setting, crew};
use crate::{Algorithm, Set};

const LONGEST_NAME: usize = 32;

/// Opens the files in a list between colons, and the shared libraries in its folders. What cannot be used is skipped, with
/// a warning.
pub(crate) fn load_all(list: &str, warnings: &mut Vec<String>) -> Vec<Component> {
    let (mut components, mut seen) = (Vec::<Component>::new(), Vec::new());
    for entry in list.split(':').map(str::trim).filter(|entry| !entry.is_empty()) {
        let files = files_of(Path::new(entry)).unwrap_or_else(|cause| {
            warnings.push(format!("IRONRAIL_COMPONENT_PATH names {entry}, which is skipped: {cause}"));
            Vec::new()
        });
        // A library is often there under several names.
        for file in files.into_iter().map(|file| file.canonicalize().unwrap_or(file)) {
            if !seen.contains(&file) {
                match open(&file, &components) {
                    Ok(component) => components.push(component),
                    Err(why) => warnings.push(format!("{} is skipped: {why}", file.display())),
                }
                seen.push(file);
            }
        }
    }
    let is_declared = |name: &str| components.iter().flat_map(Component::settings).any(|it| it.variable == name);
    let names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned()).filter(|_| !list.is_empty());
    for name in names.filter(|name| name.strip_prefix(COMPONENT_PREFIX).is_some_and(|rest| rest != "PATH")) {
        if !is_declared(&name) {
            warnings.push(format!(
                "{name} is not a setting of any component and has no effect; `ironrail info` lists those"
            ));
        }
    }
    components
}

fn files_of(entry: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !entry.metadata()?.is_dir() {
        return Ok(vec![entry.into()]);
    }
    let mut files = entry.read_dir()?.map(|file| Ok(file?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| {
        file.file_name().is_some_and(|name| name.to_string_lossy().split('.').skip(1).any(|it| it == "so"))
    });
    files.sort();
    Ok(files)
}

fn open(path: &Path, others: &[Component]) -> Result<Component, String> {
    if !path.is_file() {
        return Err("it is not a file".into());
    }
    // SAFETY: whoever puts a library on the path vouches for it, and for its table if it has one. It is never unloaded.
    let table = unsafe {
        let library = libloading::Library::new(path).map_err(|error| {
            let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            format!("it cannot be loaded: {}", cause.trim_start_matches(&format!("{}: ", path.display())))
        })?;
        let absent = |_| "it is not a component, since it does not export `ironrail_component`";
        let table = *library.get::<*const Table>(table::SYMBOL).map_err(absent)?;
        std::mem::forget(library);
        let (version, ours) = (table.cast::<u32>().read(), table::VERSION);
        let len = Table::len_in(version).ok_or_else(|| {
            format!("it is a component of version {version}, and this Ironrail loads versions 1 to {ours}; rebuild it")
        })?;
        // Zeros stand for the functions that it is too old to have.
        let mut whole = MaybeUninit::<Table>::zeroed();
        table.cast::<u8>().copy_to_nonoverlapping(whole.as_mut_ptr().cast(), len);
        whole.assume_init()
    };
    // SAFETY: as above.
    let (name, summary, settings) = unsafe { (text(table.name), text(table.summary), settings_of(&table)) };
    let is_plain = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    if !is_plain || !(1..=LONGEST_NAME).contains(&name.len()) {
        return Err(format!("its name, {name:?}, is not 1 to {LONGEST_NAME} small letters and digits"));
    } else if Set::parse(&name).is_some() || Algorithm::parse(&name).is_ok() {
        return Err(format!("its name, {name}, is that of something built in"));
    } else if let Some(other) = others.iter().find(|other| other.name == name) {
        return Err(format!("the component {name} has been found already, in {}", other.path.display()));
    }

    let values: Vec<_> = settings.iter().map(|setting| CString::new(&*setting.value).unwrap_or_default()).collect();
    let pointers: Vec<_> = values.iter().map(|value| value.as_ptr()).chain([std::ptr::null()]).collect();
    // SAFETY: as above, and the component keeps the values.
    let code = table.open.map_or(table::OK, |open| unsafe { open(&crew::HOST, pointers.as_ptr()) });
    if code != table::OK {
        let hint = if settings.is_empty() { "" } else { "; check its settings" };
        return Err(format!("the component {name} did not open, and returned {code}{hint}"));
    }
    Ok(Component {
        kernels: kernels_of(&table),
        table,
        name,
        summary,
        path: path.into(),
        settings,
        priority: None,
        calls: Default::default(),
        engaged: Some(Vec::new()).into(),
        _values: (values, pointers),
    })
}

/// # Safety
/// The pointer is null or a string.
unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if pointer.is_null() { String::new() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned() }
}

/// # Safety
/// The table is as the header describes it.
unsafe fn settings_of(table: &Table) -> Vec<Setting> {
    // SAFETY: the caller's promise.
    unsafe {
        let declared = (0..).map_while(|at| table.settings.as_ref().map(|_| &*table.settings.add(at)));
        let read = |setting: &table::Setting| {
            let variable = format!("{COMPONENT_PREFIX}{}_{}", text(table.name), text(setting.name));
            let (variable, default) = (variable.to_ascii_uppercase().replace('-', "_"), text(setting.default));
            let given = std::env::var_os(&variable).unwrap_or_default();
            let given = String::from_utf8_lossy(given.as_bytes()).trim_start_matches('\u{feff}').trim().to_owned();
            let value = if given.is_empty() { default.clone() } else { given };
            Setting { variable, default, value, help: text(setting.help) }
        };
        declared.take_while(|setting| !setting.name.is_null()).map(read).collect()
    }
}

fn kernels_of(table: &Table) -> Vec<(Operator, Primitive, Kernel)> {
    let Some(ask) = table.kernel else { return Vec::new() };
    let name = |debug: String| CString::new(debug.to_ascii_lowercase()).unwrap_or_default();
    let pairs = Operator::ALL.iter().flat_map(|&operator| Primitive::ALL.iter().map(move |&type_| (operator, type_)));
    let asked =
        pairs.filter(|&(operator, primitive)| kernel(operator, primitive).is_some()).map(|(operator, primitive)| {
            let names = [format!("{operator:?}"), format!("{primitive:?}")].map(name);
            // SAFETY: the component is open, and both are strings.
            Some((operator, primitive, Kernel::foreign(unsafe { ask(names[0].as_ptr(), names[1].as_ptr()) }?)))
        });
    asked.flatten().collect()
}
