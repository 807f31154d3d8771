//! Which mappings hold a range, and whether every change to them is reported.
//!
//! userfaultfd also accepts shared memory and files on tmpfs or hugetlbfs, but says nothing when one is truncated, has
//! a hole punched in it or is detached. So only private anonymous mappings count.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::os::fd::AsRawFd;

use linux_raw_sys::general::procmap_query;

/// `_IOWR('f', 17, struct procmap_query)`, from Linux 6.11.
const PROCMAP_QUERY: u32 = rustix::ioctl::opcode::read_write::<procmap_query>(b'f', 17) as _;
const QUERY_SHARED: u64 = 8;
/// The kernel's name for a `MAP_ANONYMOUS | MAP_HUGETLB` mapping, whose file nothing else can reach.
const ANONYMOUS_HUGE_PAGES: &[u8] = b"/anon_hugepage (deleted)";

#[derive(Debug, PartialEq, Eq)]
struct Mapping {
    range: Range<usize>,
    is_private_anonymous: bool,
}

impl Mapping {
    fn new(range: Range<usize>, shared: bool, inode: u64, name: &[u8]) -> Self {
        Self { range, is_private_anonymous: !shared && (inode == 0 || name == ANONYMOUS_HUGE_PAGES) }
    }
}

/// The extent of the mappings that hold `range`, if they leave no gap and are all private and anonymous.
pub(super) fn private_anonymous_extent(range: &Range<usize>) -> Option<Range<usize>> {
    let maps = File::open("/proc/self/maps").ok()?;
    extent(range, |address| query(&maps, address)).or_else(|_| extent(range, scanner(&maps))).ok()?
}

fn extent(
    range: &Range<usize>,
    mut mapping_at: impl FnMut(usize) -> io::Result<Option<Mapping>>,
) -> io::Result<Option<Range<usize>>> {
    let mut covered = range.start..range.start;
    while covered.end < range.end {
        match mapping_at(covered.end)? {
            Some(Mapping { range, is_private_anonymous: true }) => covered = covered.start.min(range.start)..range.end,
            _ => return Ok(None),
        }
    }
    Ok(Some(covered))
}

/// Asks the kernel for the mapping at `address`.
fn query(maps: &File, address: usize) -> io::Result<Option<Mapping>> {
    let mut name = [0u8; 256];
    // SAFETY: the structure holds only integers.
    let mut query: procmap_query = unsafe { std::mem::zeroed() };
    query.size = size_of_val(&query) as u64;
    query.query_addr = address as u64;
    query.vma_name_addr = name.as_mut_ptr().expose_provenance() as u64;
    query.vma_name_size = name.len() as u32;
    // SAFETY: the argument is the request's, and `name` has the size given.
    if unsafe { libc::ioctl(maps.as_raw_fd(), PROCMAP_QUERY as _, &raw mut query) } != 0 {
        let error = io::Error::last_os_error();
        // Only a file has so long a name.
        return if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENAMETOOLONG)) {
            Ok(None)
        } else {
            Err(error)
        };
    }
    let name = &name[..(query.vma_name_size as usize).saturating_sub(1)];
    let range = query.vma_start as usize..query.vma_end as usize;
    Ok(Some(Mapping::new(range, query.vma_flags & QUERY_SHARED != 0, query.inode, name)))
}

/// Finds the mappings at ascending addresses by reading the text, for older kernels.
fn scanner(maps: impl io::Read) -> impl FnMut(usize) -> io::Result<Option<Mapping>> {
    let mut lines = BufReader::new(maps).split(b'\n');
    move |address| {
        for line in &mut lines {
            let mapping = parse(&String::from_utf8_lossy(&line?)).ok_or(io::ErrorKind::InvalidData)?;
            if mapping.range.end > address {
                return Ok((mapping.range.start <= address).then_some(mapping));
            }
        }
        Ok(None)
    }
}

/// Reads `start-end permissions offset device inode name`.
fn parse(line: &str) -> Option<Mapping> {
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
    let shared = fields.next()?.ends_with('s');
    let inode = fields.nth(2)?.parse().ok()?;
    Some(Mapping::new(range, shared, inode, fields.next().unwrap_or("").trim_start().as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAPS: &[u8] = b"\
1000-3000 rw-p 00002000 fe:00 77                 /opt/a \xff program
3000-5000 rw-p 00000000 00:00 0
5000-8000 r--p 00000000 00:00 0                  [heap]
9000-a000 rw-p 00000000 00:10 5                  /anon_hugepage (deleted)
a000-b000 rw-s 00000000 00:01 0                  /SYSV00000000 (deleted)
";

    #[test]
    fn only_unbroken_private_anonymous_memory_has_an_extent() {
        for (range, expected) in [
            (0x4000..0x5000, Some(0x3000..0x5000)),
            (0x4000..0x6000, Some(0x3000..0x8000)),
            (0x9000..0xa000, Some(0x9000..0xa000)),
            (0x2000..0x4000, None),
            (0x7000..0xa000, None),
            (0x9000..0xb000, None),
            (0xc000..0xd000, None),
        ] {
            assert_eq!(extent(&range, scanner(MAPS)).unwrap(), expected, "{range:x?}");
        }
    }

    #[test]
    fn both_ways_of_asking_classify_this_process() {
        let (heap, stack) = (Box::new(0u8), 0u8);
        for (pointer, expected) in [(&raw const *heap, true), (&raw const stack, true), (MAPS.as_ptr(), false)] {
            let range = pointer.addr()..pointer.addr() + 1;
            let scanned = extent(&range, scanner(File::open("/proc/self/maps").unwrap())).unwrap();
            assert_eq!(scanned.is_some(), expected);
            assert_eq!(private_anonymous_extent(&range).is_some(), expected);
        }
    }
}
