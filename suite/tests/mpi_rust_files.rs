//! Files, through the safe API.

use std::fs;
use std::io::SeekFrom;
use std::path::PathBuf;

use ironrail::{Communicator, Element, ErrorClass, View};
use ironrail_io::{File, Layout, Mode, Position};
use ironrail_suite::ranks;

const NEW: Mode = Mode::READ_WRITE.union(Mode::CREATE).union(Mode::DELETE_ON_CLOSE);

/// A name that rank 0 has chosen. The folder goes with the first value.
fn meeting_place(world: &Communicator<'_>) -> (Option<tempfile::TempDir>, PathBuf) {
    let folder = (world.rank() == 0).then(|| tempfile::tempdir().unwrap());
    let mut name = folder.as_ref().map_or(Vec::new(), |folder| folder.path().to_str().unwrap().into());
    world.broadcast_vec(&mut name, 0).unwrap();
    (folder, PathBuf::from(String::from_utf8(name).unwrap()).join("data"))
}

#[test]
fn columns_make_a_portable_matrix() {
    ranks(3, |world| {
        let ((_folder, path), rank) = (meeting_place(world), world.rank());
        // Rank 1 has no column.
        let columns = [0..2, 2..2, 2..5][rank].clone();
        let mine: Vec<_> =
            (0..4).flat_map(|row| columns.clone().map(move |column| (5 * row + column) as u16)).collect();
        let mut file = File::open(world, &path, NEW).unwrap();
        file.set_layout(&Layout::block([4, 5], [0..4, columns]).after(2).portable()).unwrap();
        let (mine, _) = pollster::block_on(file.start_write_together(0, mine).unwrap().into_future()).unwrap();
        world.barrier().unwrap();
        assert_eq!(fs::read(&path).unwrap()[2..], *(0..20u16).flat_map(u16::to_be_bytes).collect::<Vec<_>>());

        let mut back = vec![0; mine.len() + 3];
        assert_eq!(file.read_together(0, &mut back).unwrap(), mine.len());
        assert_eq!(back[..mine.len()], mine);
        file.close().unwrap();
        assert_eq!(File::<u8>::open(world, &path, Mode::READ_ONLY).err().unwrap().class(), ErrorClass::NoSuchFile);
    });
}

#[test]
fn records_are_appended_without_their_padding() {
    #[derive(Clone, Copy, Debug, PartialEq, Element)]
    struct Record {
        rank: u8,
        value: f64,
    }
    ranks(2, |world| {
        let (_folder, path) = meeting_place(world);
        let record = |rank, value| Record { rank: rank as u8, value };
        let mine = [0.0, 1.0, 2.0].map(|value| record(world.rank(), value));
        let file = File::open(world, &path, Mode::WRITE_ONLY | Mode::CREATE).unwrap();
        file.write_together(Position::Shared, &View::strided(&mine, [2], [2]).unwrap()).unwrap();
        assert_eq!(file.read(0, &mut [mine[0]]).unwrap_err().class(), ErrorClass::Access);
        file.close().unwrap();

        let file = File::open(world, &path, Mode::READ_WRITE | Mode::APPEND).unwrap();
        assert_eq!((file.size().unwrap(), file.position().unwrap(), file.shared_position().unwrap()), (36, 4, 4));
        file.seek(SeekFrom::Current(-3)).unwrap();
        let (back, status) = file.start_read(Position::Own, vec![mine[1]; 4]).unwrap().wait().unwrap();
        assert_eq!(
            (status.count::<Record>(), &back[..3]),
            (Some(3), &[record(0, 2.0), record(1, 0.0), record(1, 2.0)][..])
        );
        world.barrier().unwrap();

        // MPI's end waits for an access even if everything has been forgotten.
        std::mem::forget(file.start_write_together(0, Vec::new()));
        std::mem::forget(file);
    });
}
