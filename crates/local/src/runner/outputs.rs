//! Keeping an attempt's outputs, once its processes are gone.

use std::{
    fs::File,
    io::{self, BufWriter, ErrorKind, Seek},
    path::{Path, PathBuf},
};

use ganger_archive::{
    Root, Source,
    outputs::{self, Found},
    publish,
};
use ganger_engine::Exit;
use ganger_spec::{Patterns, in_home};

use super::workspace::Workspace;
use crate::{
    container::{RootAction, Runtime, Streams},
    state::{ARCHIVES_FOLDER, within},
    task_log::log_line,
};

/// What a pattern is relative to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Base {
    Work,
    Home,
}

impl Workspace<'_> {
    /// Packs the outputs into the job's archives. What could not be kept is named in the attempt's
    /// log.
    pub fn keep_outputs(&self, attempt: u32) -> Result<(), Exit> {
        self.collect(attempt).map_err(|error| {
            log_line(format_args!("cannot keep the outputs: {error}"));
            Exit::OutputsNotKept(error.to_string())
        })
    }

    fn collect(&self, attempt: u32) -> io::Result<()> {
        let (of_home, of_work): (Vec<_>, Vec<_>) =
            self.transfers.outputs.iter().cloned().partition(|pattern| in_home(pattern).is_some());
        let archives = self.archives();
        let job = self.identity.job;
        let draft = archives.draft_outputs(job)?;
        let mut unreadable = Vec::new();
        if of_home.is_empty() {
            unreadable = self.pack_and_log(Base::Work, &of_work, draft.as_file())?;
        } else {
            let mut both = outputs::Bundle::new(BufWriter::new(draft.as_file()));
            for (base, patterns) in [(Base::Home, of_home), (Base::Work, of_work)] {
                let mut part = archives.draft_outputs(job)?;
                unreadable.extend(self.pack_and_log(base, &patterns, part.as_file())?);
                part.rewind()?;
                both.add(Path::new(""), part)?;
            }
            both.finish()?;
            // The limits are for the whole.
            outputs::check(draft.reopen()?)?;
        }
        let source = Source { task: self.spec.task, index: self.identity.index, attempt };
        publish(draft, &archives.outputs(job, source))?;
        if self.transfers.has_own_archives {
            self.sync_archive_folders()?;
        }
        match &unreadable[..] {
            [] => Ok(()),
            [only] => Err(io::Error::other(format!("may not read {only:?}"))),
            [first, others @ ..] => {
                Err(io::Error::other(format!("may not read {first:?} and {} more", others.len())))
            }
        }
    }

    /// Says in the log what the patterns did not find, and returns what could not be read.
    fn pack_and_log(
        &self,
        base: Base,
        texts: &[String],
        archive: &File,
    ) -> io::Result<Vec<PathBuf>> {
        let patterns = Patterns::new(texts).map_err(io::Error::other)?;
        let Found { paths, unreadable, unsearched } = self.pack(base, texts, &patterns, archive)?;
        for folder in unsearched {
            log_line(format_args!("may not look for outputs in {folder:?}"));
        }
        if unreadable.is_empty() {
            for pattern in patterns.unmatched(&paths) {
                log_line(format_args!("no output matches {pattern:?}"));
            }
        }
        Ok(unreadable)
    }

    /// Writes all that can be read to `archive`.
    fn pack(
        &self,
        base: Base,
        texts: &[String],
        patterns: &Patterns,
        mut archive: &File,
    ) -> io::Result<Found> {
        let opened = match base {
            Base::Work => self.open_base(),
            Base::Home => Root::open(&self.transfers.home),
        };
        let (root, mut found) = match opened {
            Ok(root) => {
                let found = outputs::find(&root, patterns)?;
                (Some(root), found)
            }
            Err(error) => match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory => (None, Found::default()),
                ErrorKind::PermissionDenied => {
                    (None, Found { unreadable: vec![".".into()], ..Found::default() })
                }
                _ => return Err(error),
            },
        };
        if !found.is_complete()
            && base == Base::Work
            && let Some((runtime, base)) = self.spec.runtime.as_ref().zip(self.base_in_work())
        {
            match self.pack_as_root(runtime, base, texts, archive) {
                Ok(paths) => return Ok(Found { paths, ..Found::default() }),
                Err(error) => {
                    log_line(format_args!("cannot get the outputs from the runtime: {error}"))
                }
            }
            archive.set_len(0)?;
            archive.rewind()?;
            // The job's own tasks made those folders, so they may well hold outputs.
            found.unreadable.append(&mut found.unsearched);
        }
        if let Some(root) = root {
            outputs::pack(&root, &found.paths, BufWriter::new(archive))?;
        }
        Ok(found)
    }

    fn pack_as_root(
        &self,
        runtime: &Runtime,
        base: PathBuf,
        patterns: &[String],
        mut archive: &File,
    ) -> io::Result<Vec<PathBuf>> {
        let action = RootAction::PackOutputs { base, patterns: patterns.to_vec() };
        let streams = Streams { input: None, output: Some(archive.try_clone()?) };
        runtime.act_as_root(&action, &self.path("work"), streams)?;
        archive.rewind()?;
        outputs::paths(archive)
    }

    /// The folder that the patterns are relative to.
    fn open_base(&self) -> io::Result<Root> {
        if self.spec.own.contained {
            Root::open(&self.path("work"))?.folder(&self.transfers.base)
        } else {
            Root::open(&self.workdir_on_host())
        }
    }

    /// The folder that the patterns are relative to, as a path within the job's own working folder,
    /// if it lies there.
    fn base_in_work(&self) -> Option<PathBuf> {
        if self.spec.own.contained {
            Some(self.transfers.base.clone())
        } else {
            self.workdir_on_host().strip_prefix(self.path("work")).ok().map(Path::to_owned)
        }
    }

    fn workdir_on_host(&self) -> PathBuf {
        within(&self.spec.job_folder, self.transfers.task_workdir.as_deref()).into()
    }

    /// An account's archives lie in folders that may be as new as the job, and the outputs are
    /// on the disk only when those are.
    fn sync_archive_folders(&self) -> io::Result<()> {
        let account_folder = self.dirs.log_dir().parent().unwrap_or(Path::new("/"));
        for folder in self.path(ARCHIVES_FOLDER).ancestors().skip(1) {
            File::open(folder)?.sync_all()?;
            if !folder.starts_with(account_folder) {
                break;
            }
        }
        Ok(())
    }
}
