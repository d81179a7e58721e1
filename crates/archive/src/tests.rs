//! Archives that no well-behaved program would make, and folders that change.

use std::{
    fs::{self, File},
    io::{Cursor, Write},
    os::unix::fs::{MetadataExt, symlink},
    path::Path,
};

use flate2::{Compression, write::GzEncoder};
use ganger_spec::Patterns;
use tar::{EntryType, EntryType::*, Header};
use tempfile::TempDir;

use crate::{Limits, Root, outputs, snapshot, unpack};

/// Each entry has a kind, a name, and its content or target. All are setuid.
fn tar(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (kind, name, text) in entries {
        let mut header = Header::new_gnu();
        let is_link = matches!(kind, Symlink | Link);
        let (content, target) = if is_link { ("", *text) } else { (*text, "") };
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(*kind);
        header.set_mode(0o6755);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn check(tar: &[u8]) -> Result<(), String> {
    let mut out = GzEncoder::new(Vec::new(), Compression::fast());
    out.write_all(tar).unwrap();
    let packed = out.finish().unwrap();
    let digest = snapshot::digest_of(&packed[..]).unwrap();
    snapshot::check(Cursor::new(packed), digest).map_err(|error| error.to_string())
}

/// An empty folder `in`, beside a folder `out` that holds the file `secret`.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        let scratch = Self(TempDir::new().unwrap());
        for name in ["in", "out"] {
            fs::create_dir(scratch.at(name)).unwrap();
        }
        fs::write(scratch.at("out/secret"), "untouched").unwrap();
        scratch
    }

    fn at(&self, path: &str) -> std::path::PathBuf {
        self.0.path().join(path)
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.at(path)).unwrap()
    }

    fn root(&self) -> Root {
        Root::open(&self.at("in")).unwrap()
    }

    #[track_caller]
    fn assert_outside_is_untouched(&self) {
        let count = |path| fs::read_dir(self.at(path)).unwrap().count();
        let links = self.at("out/secret").metadata().unwrap().nlink();
        assert_eq!((count("."), count("out"), links), (2, 1, 1));
        assert_eq!(self.read("out/secret"), "untouched");
    }
}

#[test]
fn nothing_is_unpacked_outside_and_no_such_snapshot_is_accepted() {
    let scratch = Scratch::new();
    let absolute = scratch.at("out/secret").display().to_string();
    let up = (Symlink, "up", "../out");
    for (entries, unpacks, refusal) in [
        (vec![(Regular, "../out/secret", "x")], false, "leads out"),
        (vec![(Regular, "a/../../new", "x")], false, "leads out"),
        (vec![(Regular, &absolute, "x")], false, "leads out"),
        (vec![(Link, "hard", "../out/secret")], false, "leads out"),
        (vec![(Link, "hard", &absolute)], false, "leads out"),
        (vec![up, (Link, "hard", "up/secret")], false, "no hard links"),
        (vec![(Symlink, "s", &absolute), (Link, "hard", "s")], false, "no hard links"),
        (vec![up, (Regular, "up/secret", "x")], true, "there already"),
        (vec![(Symlink, "t", &absolute), (Regular, "t", "x")], true, "there already"),
        (vec![(Symlink, ".", "../out")], false, "no name"),
        (vec![(Char, "device", "")], false, "no file, folder or link"),
        (vec![(Fifo, "pipe", "")], false, "no file, folder or link"),
        (vec![(GNULongName, "long", &"a".repeat(1 << 17)), up], false, "too long"),
    ] {
        let tar = tar(&entries);
        assert_eq!(unpack(&tar[..], &scratch.root()).is_ok(), unpacks, "{entries:?}");
        scratch.assert_outside_is_untouched();
        assert!(!scratch.at("in/hard").exists());
        let said = check(&tar).unwrap_err();
        assert!(said.contains(refusal), "{said}");
    }
}

#[test]
fn special_bits_are_dropped_and_a_hard_link_becomes_a_copy() {
    let scratch = Scratch::new();
    let file = (Regular, "./a/b", "text");
    assert_eq!(unpack(&tar(&[file, (Link, "c", "a/b")])[..], &scratch.root()).unwrap(), 2);
    let found = ["in/a/b", "in/c"].map(|path| scratch.at(path).metadata().unwrap());
    assert_eq!(
        found.map(|file| (file.mode() & 0o7100, file.nlink(), file.len())),
        [(0o100, 1, 4); 2]
    );
    assert_eq!(check(&tar(&[(Directory, "./", ""), file, (Directory, "a", "")])), Ok(()));
    assert!(check(&tar(&[file])[..514]).unwrap_err().contains("ends within"));
}

#[test]
fn an_archive_that_claims_too_much_is_refused_before_it_is_read() {
    let mut header = Header::new_gnu();
    header.set_size(Limits::STORED.bytes + 1);
    header.set_cksum();
    assert!(check(header.as_bytes()).unwrap_err().contains("more than 1Gi"));
}

#[test]
fn a_limit_names_the_places_that_broke_it() {
    let sizes = [("data/raw/a", 500), ("data/raw/b", 400), ("data/c", 9), ("model", 2000)];
    let refusal = |limits: Limits| {
        limits.check(sizes.iter().map(|(path, size)| (Path::new(path), *size))).unwrap_err()
    };
    let said = refusal(Limits { bytes: 2000, entries: 4 }).to_string();
    assert!(said.contains("are \"model\" (") && said.contains(", \"data/raw\" (900"), "{said}");
    let said = refusal(Limits { bytes: 9000, entries: 3 }).to_string();
    assert!(said.ends_with("the most are in \"data\" (3), \"model\" (1)"), "{said}");
}

#[test]
fn restoring_puts_back_what_changed_and_follows_no_link_that_a_task_left() {
    let source = TempDir::new().unwrap();
    let scratch = Scratch::new();
    fs::create_dir(source.path().join("d")).unwrap();
    let names = ["same", "edited", "removed", "linked", "grown", "d/secret"];
    for name in names {
        fs::write(source.path().join(name), "old").unwrap();
    }
    let mut packed = tempfile::NamedTempFile::new().unwrap();
    packed.write_all(&snapshot::of_folder(source.path(), None).unwrap().bytes).unwrap();
    let restore = |known| {
        snapshot::restore(File::open(&packed).unwrap(), &scratch.at("in"), known, false).unwrap()
    };
    let stamps = restore(None);
    assert_eq!(restore(stamps.clone()), None);

    let written = || scratch.at("in/same").metadata().unwrap().modified().unwrap();
    let before = written();
    for path in ["in/edited", "in/added"] {
        fs::write(scratch.at(path), "new").unwrap();
    }
    for path in ["in/removed", "in/linked", "in/grown"] {
        fs::remove_file(scratch.at(path)).unwrap();
    }
    fs::create_dir_all(scratch.at("in/grown/deep")).unwrap();
    fs::remove_dir_all(scratch.at("in/d")).unwrap();
    symlink("../out", scratch.at("in/d")).unwrap();
    symlink("../out/secret", scratch.at("in/linked")).unwrap();
    assert!(restore(stamps).is_some());
    assert_eq!(names.map(|name| scratch.read(&format!("in/{name}"))), ["old"; 6]);
    assert_eq!((scratch.read("in/added"), written()), ("new".into(), before));
    scratch.assert_outside_is_untouched();
}

#[test]
fn outputs_keep_a_link_as_a_link() {
    let scratch = Scratch::new();
    fs::create_dir_all(scratch.at("in/a/b")).unwrap();
    let files = ["in/top.xml", "in/a/b/deep.xml", "in/a/b/other", "in/a/c.log", "in/d.log"];
    for path in files {
        fs::write(scratch.at(path), "").unwrap();
    }
    symlink("../out", scratch.at("in/up")).unwrap();
    symlink("../out/secret", scratch.at("in/leak.xml")).unwrap();
    let patterns = ["**/*.xml", "*.log", "up/secret", "up/*"].map(String::from);
    let mut tar = Vec::new();
    let found = outputs::find(&scratch.root(), &Patterns::new(&patterns).unwrap()).unwrap();
    outputs::pack(&scratch.root(), &found.paths, &mut tar).unwrap();
    let mut kept = outputs::paths(&tar[..]).unwrap();
    kept.sort();
    assert_eq!(kept, ["a/b/deep.xml", "d.log", "leak.xml", "top.xml"].map(Path::new));
    assert!(!String::from_utf8_lossy(&tar).contains("untouched"));
}
