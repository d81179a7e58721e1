//! Volumes, as mounts of files and folders.

use std::collections::BTreeSet;

use ganger_spec::{Action, HostType, Lifetime, Mount, Name, Reference, closest, limits};

use super::{TaskReader, env::Variables, storage};
use crate::{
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

impl<'r> TaskReader<'r, '_> {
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
                if LOCAL_TYPES.contains(&kind) {
                    continue;
                }
                if let Some(meant) = closest(kind, LOCAL_TYPES) {
                    source.error(format!("is no type of volume; did you mean `{meant}`?"));
                } else if !mounted.contains(&name.text()) {
                    source
                        .warn_off_cluster("is left out: it needs a cluster, and nothing mounts it");
                }
            }
        }
    }

    pub(super) fn mounts(&mut self, container: &Field<'r>, variables: &Variables) -> Vec<Mount> {
        let list = container.get("volumeMounts");
        let most = limits::LIST;
        let entries = list.items();
        let volumes = self.spec.get("volumes").items();
        list.require(entries.len() <= most, &format!("has more than {most} mounts"));
        let mut mounts: Vec<Mount> = Vec::new();
        for entry in entries.iter().take(most) {
            let name = entry.get("name");
            let path = entry.get("mountPath");
            let read_only = entry.get("readOnly").is_true();
            let sub_path = sub_path(entry, variables);
            let Some((wanted, at)) = name.required_text().zip(path.required_text()) else {
                continue;
            };
            let at = format!("/{}", plain(at).trim_matches('/'));
            if mounts.iter().any(|mount| mount.at == at) {
                path.error(format!("two volumes are mounted at {at:?}"));
            }
            let volume = volumes.iter().find(|volume| volume.get("name").text() == Some(wanted));
            let volume = volume.or_else(|| name.refuse("the pod has no volume of this name"));
            let source = volume.and_then(|volume| self.source(volume, wanted, sub_path, container));
            let Some(source) = source else { continue };
            mounts.push(Mount { at, read_only: read_only || source.read_only, ..source });
        }
        mounts
    }

    /// All of a mount but its path in the container.
    fn source(
        &mut self,
        volume: &Field<'r>,
        name: &str,
        sub_path: Option<String>,
        container: &Field<'r>,
    ) -> Option<Mount> {
        let whole = match sources(volume).pop() {
            Some((kind @ ("configMap" | "secret" | "downwardAPI" | "projected"), source)) => {
                let files = self.files(kind, &source, container);
                return self.mount_files(name, files, sub_path, &source);
            }
            Some(("emptyDir", source)) if source.get("medium").text() == Some("Memory") => {
                Mount { in_memory: true, ..folder(name, Lifetime::Attempt) }
            }
            None | Some(("emptyDir" | "ephemeral", _)) => self.folder_of_pod(name),
            Some(("hostPath", source)) => host_path(&source)?,
            Some(("persistentVolumeClaim", source)) => self.claim(name, &source)?,
            Some((kind, source)) => {
                let mount = storage::remote(kind, &source)?;
                warn_of_stand_in(&source, "this volume", &mount);
                mount
            }
        };
        let segments: Vec<_> = whole.sub_path.iter().cloned().chain(sub_path).collect();
        Some(Mount { sub_path: Some(segments.join("/")).filter(|path| !path.is_empty()), ..whole })
    }

    /// The folder for an `emptyDir`, which outlives the pod's containers, and not the pod.
    fn folder_of_pod(&self, name: &str) -> Mount {
        if !self.pod.restarts_in_place {
            return folder(name, Lifetime::Attempt);
        }
        // Unless a policy also stands for the kubelet, each restart that one orders is a new pod.
        let mut actions = self.pod.task.policies.iter().map(|policy| policy.action);
        let is_renewed =
            self.builder.recreates_pods && !actions.any(|action| action == Action::RestartReplica);
        let sub_path = is_renewed.then(|| Reference::Restarts.to_string());
        Mount { sub_path, ..folder(name, Lifetime::Replica) }
    }

    fn claim(&self, volume: &str, source: &Field) -> Option<Mount> {
        let field = source.get("claimName");
        let read_only = source.get("readOnly").is_true();
        let claim = field.required_text()?;
        if self.builder.owns_claim(claim) {
            return Some(Mount { read_only, ..folder(volume, Lifetime::Job) });
        }
        let namespace = self.builder.id.namespace();
        let bound = self.builder.catalog.volume_of(claim, namespace).and_then(persistent_volume);
        let mount = bound.unwrap_or_else(|| storage::claim(claim, namespace));
        if mount.host.is_none() {
            warn_of_stand_in(&field, &format!("the claim {claim:?}"), &mount);
        }
        Some(Mount { read_only: read_only || mount.read_only, ..mount })
    }
}

fn folder(name: &str, lasts: Lifetime) -> Mount {
    Mount { folder: Some(Name::resembling(&plain(name))), lasts, ..Mount::default() }
}

fn warn_of_stand_in(field: &Field, what: &str, mount: &Mount) {
    let segments = mount.folder.iter().map(Name::as_str).chain(mount.sub_path.as_deref());
    field.warn_off_cluster(format!(
        "{what} is a folder on this machine, empty at first and kept: volumes/{} in the state folder",
        Vec::from_iter(segments).join("/")
    ));
}

/// `None` if nothing but its claim could reach the same files.
fn persistent_volume(root: &Field) -> Option<Mount> {
    let source = |kind| root.get("spec").get(kind).present();
    if let Some(source) = source("hostPath") {
        return host_path(&source);
    }
    if let Some(source) = source("local") {
        return Some(Mount {
            host: Some(source.get("path").required_text()?.into()),
            ..Mount::default()
        });
    }
    storage::remote("nfs", &source("nfs")?)
}

fn host_path(source: &Field) -> Option<Mount> {
    let kind = source.get("type").one_of(&HOST_PATH_TYPES);
    let host_type = kind.map(|kind| match kind {
        "Directory" | "DirectoryOrCreate" => HostType::Folder,
        "File" | "FileOrCreate" => HostType::File,
        "Socket" => HostType::Socket,
        "CharDevice" => HostType::CharDevice,
        _ => HostType::BlockDevice,
    });
    let create = kind.is_none_or(|kind| kind.ends_with("OrCreate"));
    let host = Some(plain(source.get("path").required_text()?));
    Some(Mount { host, host_type, create, ..Mount::default() })
}

fn sources<'r>(volume: &Field<'r>) -> Vec<(&'r str, Field<'r>)> {
    let mut entries = volume.entries();
    entries.retain(|(key, field)| *key != "name" && field.is_present());
    entries
}

pub(super) fn relative_path(field: &Field) -> Option<String> {
    normalised(&plain(field.text()?), field)
}

fn normalised(path: &str, field: &Field) -> Option<String> {
    let segments: Vec<_> =
        path.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
    if path.starts_with('/') || segments.contains(&"..") {
        return field.refuse("must be a relative path without `..`");
    }
    Some(segments.join("/")).filter(|path| !path.is_empty())
}

fn sub_path(mount: &Field, variables: &Variables) -> Option<String> {
    let fixed = relative_path(&mount.get("subPath")).map(|path| Reference::escape(&path));
    let field = mount.get("subPathExpr");
    let Some(expression) = field.text() else { return fixed };
    field.require(fixed.is_none(), "cannot be given beside `subPath`");
    let expanded = Text::parse(expression).expand(|name| variables.get(name));
    let Some(path) = expanded.as_ref().and_then(Text::to_path) else {
        field.block_off_cluster("a path that holds an address, or a node's size, needs a cluster");
        return None;
    };
    normalised(&path, &field)
}
