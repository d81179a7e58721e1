//! Deleting a tree that a task made, and may still be changing.
//!
//! Every call starts from an open folder, so a link that appears meanwhile is never followed and
//! no path grows long. Only a few folders are open at once: one that lies deeper is moved to the
//! top and deleted from there. Each entry is thus handled at most twice, whatever the depth.

use std::{
    ffi::{CStr, CString},
    hash::{BuildHasher, RandomState},
    io,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
};

use rustix::{
    fs::{
        AtFlags, Dir, Mode, OFlags, StatxAttributes, StatxFlags, chmod, open, openat, renameat,
        statx, unlinkat,
    },
    io::{Errno, Result},
};

/// How many folders below the top are open at once.
const MOST_DEPTH: usize = 8;
const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Deletes a file, or a folder with all that it holds. It gets into folders that are read-only,
/// follows no link but those that lead to `path`'s parent, and enters no mount.
///
/// All that can be deleted is, and then the first error is returned.
pub fn delete(path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    let parent = open(Path::new(".").join(parent), FOLDER, Mode::empty())?;
    let name = CString::new(name.as_bytes())?;
    let Some(top) = remove_or_open(parent.as_fd(), &name)? else { return Ok(()) };

    let mut deletion = Deletion { top: top.as_fd(), moved: Vec::new(), first_error: None };
    deletion.empty(top.as_fd(), 0)?;
    while let Some(moved) = deletion.moved.pop() {
        deletion.remove_or_note(top.as_fd(), &moved, 0);
    }
    unlinkat(&parent, &name, AtFlags::REMOVEDIR)
        .map_err(|error| deletion.first_error.unwrap_or(error).into())
}

/// The state of one call to [`delete`].
struct Deletion<'a> {
    top: BorrowedFd<'a>,
    /// The names, in `top`, of the folders that were moved there and are yet to be deleted.
    moved: Vec<CString>,
    first_error: Option<Errno>,
}

impl Deletion<'_> {
    /// `depth` is that of `folder` below the top.
    fn empty(&mut self, folder: BorrowedFd, depth: usize) -> Result<()> {
        let readable = openat(folder, c".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        for entry in Dir::new(readable)? {
            let entry = entry?;
            if !matches!(entry.file_name().to_bytes(), b"." | b"..") {
                self.remove_or_note(folder, entry.file_name(), depth);
            }
        }
        Ok(())
    }

    fn remove_or_note(&mut self, parent: BorrowedFd, name: &CStr, depth: usize) {
        match self.remove(parent, name, depth) {
            Ok(()) | Err(Errno::NOENT) => {}
            Err(error) => self.first_error = self.first_error.or(Some(error)),
        }
    }

    fn remove(&mut self, parent: BorrowedFd, name: &CStr, depth: usize) -> Result<()> {
        let Some(folder) = remove_or_open(parent, name)? else { return Ok(()) };
        if depth == MOST_DEPTH {
            return self.move_to_top(parent, name);
        }
        self.empty(folder.as_fd(), depth + 1)?;
        unlinkat(parent, name, AtFlags::REMOVEDIR)
    }

    fn move_to_top(&mut self, parent: BorrowedFd, name: &CStr) -> Result<()> {
        // The name is random, so that the task cannot have taken it.
        let fresh = format!(".deep-{:016x}", RandomState::new().hash_one(()));
        let fresh = CString::new(fresh).expect("it has no NUL");
        renameat(parent, name, self.top, &fresh)?;
        self.moved.push(fresh);
        Ok(())
    }
}

/// Removes a file or an empty folder. Any other folder is returned, open and writable.
fn remove_or_open(parent: BorrowedFd, name: &CStr) -> Result<Option<OwnedFd>> {
    match unlinkat(parent, name, AtFlags::empty()) {
        Err(Errno::ISDIR) => {}
        removed => return removed.map(|()| None),
    }
    // A mount point fails here with `EBUSY`, and so is not entered.
    match unlinkat(parent, name, AtFlags::REMOVEDIR) {
        Err(Errno::NOTEMPTY | Errno::EXIST) => {}
        removed => return removed.map(|()| None),
    }
    let folder = openat(parent, name, FOLDER | OFlags::NOFOLLOW, Mode::empty())?;
    let found = statx(&folder, c"", AtFlags::EMPTY_PATH, StatxFlags::MODE)?;
    if found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
        // The folder was mounted just now.
        return Err(Errno::BUSY);
    }
    if !Mode::from_raw_mode(found.stx_mode.into()).contains(Mode::RWXU) {
        // A descriptor that is only a path takes no `fchmod`. A failure shows when the folder is
        // read.
        let _ = chmod(format!("/proc/self/fd/{}", folder.as_raw_fd()), Mode::RWXU);
    }
    Ok(Some(folder))
}

#[cfg(test)]
mod tests {
    use std::{
        fs,
        os::unix::fs::symlink,
        process::Command,
        sync::atomic::{AtomicBool, Ordering::Relaxed},
        thread,
    };

    use rustix::fs::{CWD, RenameFlags, mkdirat, renameat_with};
    use tempfile::TempDir;

    use super::*;

    /// A scratch folder with an empty `tree`, and a file `outside/kept`.
    fn scratch() -> TempDir {
        let scratch = TempDir::new().unwrap();
        fs::create_dir(scratch.path().join("tree")).unwrap();
        fs::create_dir(scratch.path().join("outside")).unwrap();
        fs::write(scratch.path().join("outside/kept"), "").unwrap();
        scratch
    }

    #[test]
    fn a_tree_far_deeper_than_any_path_goes_whole_and_its_links_are_not_followed() {
        let scratch = scratch();
        let tree = scratch.path().join("tree");
        let outside = scratch.path().join("outside");
        let mut folder = open(&tree, OFlags::RDONLY, Mode::empty()).unwrap();
        for _ in 0..5000 {
            mkdirat(&folder, "d", Mode::RWXU).unwrap();
            rustix::fs::symlinkat(&outside, &folder, "link").unwrap();
            let next = openat(&folder, "d", OFlags::RDONLY, Mode::empty()).unwrap();
            rustix::fs::fchmod(&folder, Mode::empty()).unwrap();
            folder = next;
        }
        delete(&tree).unwrap();
        assert!(!tree.exists() && outside.join("kept").exists());
        assert_eq!(delete(&tree).unwrap_err().kind(), io::ErrorKind::NotFound);
    }

    #[test]
    fn a_folder_that_is_swapped_for_a_link_meanwhile_leads_nowhere() {
        let scratch = scratch();
        let tree = scratch.path().join("tree");
        let outside = scratch.path().join("outside");
        let folder = tree.join("folder");
        let link = scratch.path().join("link");
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    let _ = renameat_with(CWD, &folder, CWD, &link, RenameFlags::EXCHANGE);
                }
            });
            for _ in 0..2000 {
                let _ = fs::create_dir_all(&tree);
                // The folder is filled under another name, as its own may lead outside.
                let _ = fs::create_dir_all(tree.join("draft/inner"));
                let _ = fs::rename(tree.join("draft"), &folder);
                let _ = delete(&link);
                let _ = symlink(&outside, &link);
                let _ = delete(&tree);
            }
            is_over.store(true, Relaxed);
        });
        assert!(outside.join("kept").exists());
    }

    #[test]
    #[ignore = "needs root, to mount"]
    fn a_mount_is_not_entered_even_if_it_is_of_the_same_file_system() {
        let scratch = scratch();
        let tree = scratch.path().join("tree");
        let outside = scratch.path().join("outside");
        let point = tree.join("point");
        fs::create_dir(&point).unwrap();
        fs::write(tree.join("file"), "").unwrap();
        let mount = Command::new("mount").arg("--bind").args([&outside, &point]).status();
        assert!(mount.unwrap().success());
        let outcome = delete(&tree);
        assert!(Command::new("umount").arg(&point).status().unwrap().success());
        assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::ResourceBusy);
        assert!(outside.join("kept").exists() && !tree.join("file").exists());
    }
}
