//! A snapshot: a folder or a commit as a compressed archive, which its SHA-256 names.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    io::{self, BufReader, Read, Seek, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use flate2::{Compression, bufread::MultiGzDecoder, write::GzEncoder};
use ganger_spec::{Bytes, Digest, limits::SNAPSHOT_BYTES};
use ignore::WalkBuilder;
use ring::digest::{Context, SHA256};

use crate::{
    Limits, Root, Stamps,
    errors::invalid,
    limits::largest,
    read::{Kind, scan},
    unpack,
    write::Contents,
};

/// A snapshot in memory, ready to be uploaded. The same files always give the same digest.
pub struct Packed {
    pub bytes: Vec<u8>,
    pub digest: Digest,
    pub files: u64,
}

/// Packs a folder. It leaves out `.git`, what git would ignore, and the folder `except`.
pub fn of_folder(folder: &Path, except: Option<&Path>) -> io::Result<Packed> {
    let folder = folder.canonicalize()?;
    let except = except.and_then(|except| except.canonicalize().ok());
    let is_in_repository = folder.ancestors().any(|above| above.join(".git").exists());
    let mut walk = WalkBuilder::new(&folder);
    walk.hidden(false).ignore(false).require_git(is_in_repository).parents(is_in_repository);
    walk.git_global(is_in_repository).current_dir(&folder);
    walk.filter_entry(move |entry| {
        entry.file_name() != ".git" && Some(entry.path()) != except.as_deref()
    });
    let mut paths = paths_of(&walk, &folder)?;
    if is_in_repository {
        // No pattern hides a file that is tracked. Without git, which those are is not known.
        let listing = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
        let tracked = output(git(&folder).args(listing)).unwrap_or_default();
        for name in tracked.split(|byte| *byte == 0) {
            let path = Path::new(OsStr::from_bytes(name));
            paths.extend(path.ancestors().filter(|place| place.parent().is_some()).map(Into::into));
        }
    }
    pack(&folder, paths)
}

/// Packs what `folder` holds in a commit of its repository, as a checkout would have it.
pub fn of_commit(folder: &Path, revision: &str) -> io::Result<Packed> {
    let prefix = line(git(folder).args(["rev-parse", "--show-prefix"]))?;
    let find = ["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")];
    let commit = line(git(folder).args(find));
    let commit = commit.map_err(|_| invalid(format!("{revision:?} is no commit here")))?;

    // `git archive` would leave out, and rewrite, what is marked for releases.
    let scratch = tempfile::tempdir()?;
    let index = scratch.path().join("index");
    let tree = scratch.path().join("tree/");
    let with_own_index = |verb: &str| {
        let mut command = git(folder);
        command.env("GIT_INDEX_FILE", &index).args(["-c", "core.splitIndex=false", verb]);
        command
    };
    output(with_own_index("read-tree").arg(commit))?;
    output(with_own_index("checkout-index").args(["--all", "--prefix"]).arg(&tree))?;
    let copy = tree.join(prefix);
    if !copy.is_dir() {
        return Err(invalid(format!("{revision:?} has nothing in this folder")));
    }
    pack(&copy, paths_of(WalkBuilder::new(&copy).standard_filters(false), &copy)?)
}

fn git(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(folder).stdin(Stdio::null());
    command
}

fn line(git: &mut Command) -> io::Result<OsString> {
    let printed = output(git)?;
    Ok(OsStr::from_bytes(printed.strip_suffix(b"\n").unwrap_or(&printed)).to_owned())
}

fn output(git: &mut Command) -> io::Result<Vec<u8>> {
    let ran = git.output().map_err(|error| invalid(format!("cannot run git: {error}")))?;
    if !ran.status.success() {
        return Err(invalid(format!("git says: {}", String::from_utf8_lossy(&ran.stderr).trim())));
    }
    Ok(ran.stdout)
}

/// Lists what a walk finds. It stops well past the limit on entries, which is late enough to tell
/// where most of them are.
fn paths_of(walk: &WalkBuilder, folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in walk.build().take(2 * Limits::STORED.entries as usize) {
        let entry = entry.map_err(io::Error::other)?;
        let path = entry.path().strip_prefix(folder).map_err(io::Error::other)?;
        if entry.depth() > 0 {
            paths.push(path.to_owned());
        }
    }
    Ok(paths)
}

/// A buffer that refuses to grow larger than a snapshot may be.
struct Bounded<'a>(&'a mut Vec<u8>);

impl Write for Bounded<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > SNAPSHOT_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn pack(folder: &Path, paths: Vec<PathBuf>) -> io::Result<Packed> {
    let root = Root::open(folder)?;
    let mut bytes = Vec::new();
    let contents = Contents::of(&root, paths, Limits::STORED)?;
    let out = GzEncoder::new(Bounded(&mut bytes), Compression::fast());
    match contents.write(out).and_then(GzEncoder::finish).map(drop) {
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
            Err(invalid(format!("{}; {}", too_large(), largest(contents.sizes()))))
        }
        written => written,
    }?;
    Ok(Packed { digest: digest_of(&bytes[..])?, files: contents.file_count(), bytes })
}

pub fn too_large() -> String {
    format!("compressed, it takes more than {}", Bytes(SNAPSHOT_BYTES as u64))
}

pub fn digest_of(mut content: impl Read) -> io::Result<Digest> {
    let mut hash = Context::new(&SHA256);
    let mut buffer = vec![0; 64 << 10];
    while let count @ 1.. = content.read(&mut buffer)? {
        hash.update(&buffer[..count]);
    }
    Ok(Digest(hash.finish().as_ref().try_into().expect("a SHA-256 has 32 bytes")))
}

/// Checks an upload against its digest, and refuses all that some other `tar` might unpack
/// outside its folder, or differently.
pub fn check(mut file: impl Read + Seek, claimed: Digest) -> io::Result<()> {
    file.rewind()?;
    let digest = digest_of(&mut file)?;
    if digest != claimed {
        return Err(invalid(format!("its SHA-256 is {digest}")));
    }
    file.rewind()?;
    // Paths are remembered by their hashes, so that long ones take no more memory.
    let hasher = RandomState::new();
    let mut seen = HashMap::new();
    scan(MultiGzDecoder::new(BufReader::new(file)), Limits::STORED, |path, kind, _| {
        if matches!(kind, Kind::Copy(_)) {
            return Err(invalid("a snapshot has no hard links"));
        }
        for place in path.ancestors().filter(|place| place.parent().is_some()) {
            let is_folder = place != path || kind == Kind::Folder;
            match seen.insert(hasher.hash_one(place), is_folder) {
                None => {}
                Some(was_folder) if was_folder && is_folder => break,
                Some(_) => return Err(invalid(format!("{place:?} is there already"))),
            }
        }
        if seen.len() as u64 > Limits::STORED.entries {
            return Err(invalid(Limits::STORED.too_many()));
        }
        Ok(())
    })
}

/// Makes the snapshot's own files in `folder` what they were, and leaves the others alone.
/// `known` is what this function returned last. The result is `None` if nothing had changed.
pub fn restore(
    snapshot: File,
    folder: &Path,
    known: Option<Stamps>,
    for_any_user: bool,
) -> io::Result<Option<Stamps>> {
    fs::create_dir_all(folder)?;
    let root = Root::open(folder)?;
    if known.as_ref().is_some_and(|known| unpack::is_intact(&root, known)) {
        return Ok(None);
    }
    let tar = MultiGzDecoder::new(BufReader::new(snapshot));
    let mask = if for_any_user { 0o777 } else { 0o755 };
    unpack::restore(tar, &root, &known.unwrap_or_default(), mask).map(Some)
}
