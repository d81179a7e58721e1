//! Putting a log back after somebody has deleted it, from a writer that still has it open.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read, Seek, SeekFrom, Write},
    ops::Range,
    os::{
        fd::AsRawFd,
        unix::fs::{FileExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
};

use super::{Reader, Source};

/// Copies `deleted` to `path`, so that offsets keep their meaning, unless another writer has made
/// a file there first. Then it appends those frames of `source` that the file there lacks, and says
/// where they now lie.
pub(super) fn restore(
    deleted: &File,
    path: &Path,
    source: Source,
    from: u64,
) -> io::Result<Vec<Range<u64>>> {
    // A writer's own descriptor cannot be read from.
    let old_path = PathBuf::from(format!("/proc/self/fd/{}", deleted.as_raw_fd()));
    let mut old = File::open(&old_path)?;
    if !path.exists() {
        let draft = path.with_extension(format!("restored-{}", std::process::id()));
        let linked = copy_with_holes(&mut old, &draft).and_then(|()| fs::hard_link(&draft, path));
        let _ = fs::remove_file(draft);
        match linked {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }

    let mut new = File::options().read(true).append(true).open(path)?;
    let mut reader = Reader::open(&old_path, from)?;
    let mut moved = Vec::new();
    while let Some((writer, place)) = reader.skim()? {
        if writer == source
            && let Some(frame) = bytes_at(&old, &place)
            && bytes_at(&new, &place).as_ref() != Some(&frame)
        {
            new.write_all(&frame)?;
            let end = new.stream_position()?;
            moved.push(end - frame.len() as u64..end);
        }
    }
    Ok(moved)
}

/// A log's holes can be far larger than its disk.
fn copy_with_holes(from: &mut File, to: &Path) -> io::Result<()> {
    let mut copy = File::options().write(true).create(true).truncate(true).mode(0o600).open(to)?;
    let mut position = 0;
    while let Ok(start) = rustix::fs::seek(&from, rustix::fs::SeekFrom::Data(position)) {
        position = rustix::fs::seek(&from, rustix::fs::SeekFrom::Hole(start))?;
        from.seek(SeekFrom::Start(start))?;
        copy.seek(SeekFrom::Start(start))?;
        io::copy(&mut (&*from).take(position - start), &mut copy)?;
    }
    Ok(())
}

fn bytes_at(file: &File, place: &Range<u64>) -> Option<Vec<u8>> {
    let mut bytes = vec![0; (place.end - place.start) as usize];
    file.read_exact_at(&mut bytes, place.start).ok().map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use ganger_spec::TaskIx;

    use crate::log::{Limit, Reader, Source, Stream, Writer};

    #[test]
    fn no_frame_is_lost_or_doubled_whoever_makes_the_new_file() {
        for is_newcomer_first in [false, true] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("1.log");
            let [mut one, mut other, mut newcomer] = [0, 1, 2].map(|index| {
                Writer::new(
                    path.clone(),
                    Source { task: TaskIx(0), index, attempt: 1 },
                    Limit::of(None, None),
                )
            });
            one.append(Stream::Stdout, b"a").unwrap();
            other.append(Stream::Stdout, b"b").unwrap();
            std::fs::remove_file(&path).unwrap();
            if is_newcomer_first {
                newcomer.append(Stream::Stdout, b"").unwrap();
            }
            one.restore_if_deleted();
            other.append(Stream::Stdout, b"c").unwrap();
            other.finish();

            let mut reader = Reader::open(&path, other.span()[0]).unwrap();
            let of_other =
                std::iter::from_fn(|| reader.read(|_, index, _| index == 1, true).unwrap());
            assert_eq!(of_other.flat_map(|frame| frame.bytes).collect::<Vec<_>>(), b"bc");
            let mut reader = Reader::open(&path, 0).unwrap();
            let all = std::iter::from_fn(|| reader.read(|_, _, _| true, true).unwrap());
            assert_eq!(all.flat_map(|frame| frame.bytes).collect::<Vec<_>>(), b"abc");
        }
    }
}
