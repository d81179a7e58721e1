//! Volumes, as mounts of files and folders.

use std::collections::BTreeSet;

use ganger_spec::{File, FileSet, Lifetime, Mode, Mount, Name, limits};

use super::{env::Variables, task::Reader};
use crate::{
    catalog::{ConfigKind, file},
    read::Field,
    text::{Text, plain},
};

const HOST_PATH_TYPES: [&str; 7] = [
    "DirectoryOrCreate",
    "Directory",
    "FileOrCreate",
    "File",
    "Socket",
    "CharDevice",
    "BlockDevice",
];

/// The types of volume that need no cluster.
const LOCAL_TYPES: [&str; 8] = [
    "emptyDir",
    "ephemeral",
    "hostPath",
    "persistentVolumeClaim",
    "configMap",
    "secret",
    "downwardAPI",
    "projected",
];

impl<'r> Reader<'r, '_> {
    /// A volume is read in full only when something mounts it.
    pub(super) fn check_volumes<'c>(&self, containers: impl Iterator<Item = &'c Field<'r>>)
    where
        'r: 'c,
    {
        let mounts = containers.flat_map(|container| container.get("volumeMounts").items());
        let mounted: BTreeSet<_> = mounts.map(|mount| mount.get("name").text()).collect();
        let mut names = BTreeSet::new();
        for volume in self.spec.get("volumes").items() {
            let name = volume.get("name");
            let is_new = name.required_text().is_none_or(|name| names.insert(name));
            name.require(is_new, "another volume has this name");
            volume.require(sources(&volume).len() <= 1, "can have only one source");
            for (kind, source) in sources(&volume) {
                if !LOCAL_TYPES.contains(&kind) && !mounted.contains(&name.text()) {
                    source
                        .warn_off_cluster("is left out: it needs a cluster, and nothing mounts it");
                }
            }
        }
    }

    pub(super) fn mounts(&mut self, container: &Field<'r>, variables: &Variables) -> Vec<Mount> {
        let (list, most) = (container.get("volumeMounts"), limits::LIST);
        let (entries, volumes) = (list.items(), self.spec.get("volumes").items());
        list.require(entries.len() <= most, &format!("has more than {most} mounts"));
        let mut mounts: Vec<Mount> = Vec::new();
        for entry in entries.iter().take(most) {
            let (name, path) = (entry.get("name"), entry.get("mountPath"));
            let (read_only, sub_path) =
                (entry.get("readOnly").is_true(), sub_path(entry, variables));
            let Some((wanted, at)) = name.required_text().zip(path.required_text()) else {
                continue;
            };
            let at = format!("/{}", plain(at).trim_matches('/'));
            if mounts.iter().any(|mount| mount.at == at) {
                path.error(format!("two volumes are mounted at {at:?}"));
            }
            let volume = volumes.iter().find(|volume| volume.get("name").text() == Some(wanted));
            let volume = volume.or_else(|| name.refuse("the pod has no volume of this name"));
            let Some(source) = volume.and_then(|it| self.source(it, wanted, container)) else {
                continue;
            };
            mounts.push(Mount { at, sub_path, read_only: read_only || source.read_only, ..source });
        }
        mounts
    }

    fn source(&mut self, volume: &Field<'r>, name: &str, container: &Field<'r>) -> Option<Mount> {
        let folder = |name: &str, lasts| Mount {
            folder: Some(Name::resembling(&plain(name))),
            lasts,
            ..Mount::default()
        };
        let as_the_pod =
            if self.pod.restarts_in_place { Lifetime::Replica } else { Lifetime::Attempt };
        let Some((kind, source)) = sources(volume).pop() else {
            return Some(folder(name, as_the_pod));
        };
        Some(match kind {
            "emptyDir" if source.get("medium").text() == Some("Memory") => {
                Mount { in_memory: true, ..folder(name, Lifetime::Attempt) }
            }
            "emptyDir" | "ephemeral" => folder(name, as_the_pod),
            "hostPath" => {
                let kind = source.get("type").one_of(&HOST_PATH_TYPES);
                if kind == Some("FileOrCreate") {
                    source.get("type").warn_off_cluster("the file is not created if it is missing");
                }
                let create = matches!(kind, None | Some("DirectoryOrCreate"));
                let host = Some(plain(source.get("path").required_text()?));
                Mount { host, create, ..Mount::default() }
            }
            "persistentVolumeClaim" => {
                let (field, read_only) =
                    (source.get("claimName"), source.get("readOnly").is_true());
                let claim = field.required_text()?;
                if self.draft.owns_claim(claim) {
                    return Some(Mount { read_only, ..folder(name, Lifetime::Job) });
                }
                field.warn_off_cluster(format!(
                    "the claim {claim:?} is a folder on this machine, empty at first and kept"
                ));
                Mount { read_only, ..folder(claim, Lifetime::Forever) }
            }
            "configMap" | "secret" | "downwardAPI" | "projected" => {
                let files = self.files(kind, &source, container);
                source.afford(files.values().map(size).sum())?;
                let files = Some(self.draft.file_set(name, files));
                Mount { files, read_only: true, ..Mount::default() }
            }
            _ => {
                source.block_off_cluster("this type of volume needs a cluster; try `hostPath`");
                return None;
            }
        })
    }

    fn files(&mut self, kind: &str, source: &Field<'r>, container: &Field<'r>) -> FileSet {
        let mut files = FileSet::new();
        if kind == "projected" {
            for (kind, part) in source.get("sources").items().iter().flat_map(Field::entries) {
                self.project(kind, &part, "name", container, &mut files);
            }
        } else {
            let key = if kind == "secret" { "secretName" } else { "name" };
            self.project(kind, source, key, container, &mut files);
        }
        let default = mode(&source.get("defaultMode"));
        files.values_mut().for_each(|file| file.mode = file.mode.or(default));
        files
    }

    /// Adds the files of one source, which has its name under `key`.
    fn project(
        &mut self,
        kind: &str,
        source: &Field<'r>,
        key: &str,
        container: &Field<'r>,
        files: &mut FileSet,
    ) {
        let config = match kind {
            "configMap" => self.config(ConfigKind::ConfigMap, source, key),
            "secret" => self.config(ConfigKind::Secret, source, key),
            "downwardAPI" => None,
            _ => return source.warn_off_cluster("is left out without a cluster"),
        };
        let items = source.get("items").items();
        if let Some(config) = config.as_deref().filter(|_| items.is_empty()) {
            let is_affordable = source.afford(config.values().map(size).sum()).is_some();
            files.extend(is_affordable.then(|| config.clone()).into_iter().flatten());
        }
        for item in items {
            let (path, mode) = (relative_path(&item.get("path")), mode(&item.get("mode")));
            let content = if kind == "downwardAPI" {
                self.downward(&item, container).map(file)
            } else {
                let key = item.get("key");
                config.as_deref().and_then(|config| self.entry(config, &key, source)).cloned()
            };
            let content = content.filter(|content| item.afford(size(content)).is_some());
            item.get("path").required_text();
            files.extend(path.zip(content).map(|(path, content)| (path, File { mode, ..content })));
        }
    }
}

fn sources<'r>(volume: &Field<'r>) -> Vec<(&'r str, Field<'r>)> {
    let mut entries = volume.entries();
    entries.retain(|(key, field)| *key != "name" && field.is_present());
    entries
}

fn mode(field: &Field) -> Option<Mode> {
    field.int(0..=0o777).map(Mode)
}

fn relative_path(field: &Field) -> Option<String> {
    normalised(&plain(field.text()?), field)
}

fn normalised(path: &str, field: &Field) -> Option<String> {
    let steps: Vec<_> = path.split('/').filter(|step| !matches!(*step, "" | ".")).collect();
    if path.starts_with('/') || steps.contains(&"..") {
        return field.refuse("must be a relative path without `..`");
    }
    Some(steps.join("/")).filter(|path| !path.is_empty())
}

fn sub_path(mount: &Field, variables: &Variables) -> Option<String> {
    let (fixed, field) = (relative_path(&mount.get("subPath")), mount.get("subPathExpr"));
    let Some(expression) = field.text() else { return fixed };
    field.require(fixed.is_none(), "cannot be given beside `subPath`");
    let expanded = Text::parse(expression).expand(|name| variables.get(name));
    let Some(path) = expanded.as_ref().and_then(Text::to_literal) else {
        field.block_off_cluster("a path that differs between replicas needs a cluster");
        return None;
    };
    normalised(&path, &field)
}

fn size(file: &File) -> usize {
    size_of::<File>() + file.text.len() + file.base64.as_ref().map_or(0, String::len)
}
