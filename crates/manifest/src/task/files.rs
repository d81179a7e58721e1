//! The volumes that are made of files: ConfigMaps, Secrets and the downward API.

use std::path::Path;

use ganger_spec::{File, FileSet, Mode, Mount, Reference};

use super::{TaskReader, link::Linker, volumes::relative_path};
use crate::{
    catalog::{ConfigKind, file},
    read::Field,
    text::Text,
};

impl<'r> TaskReader<'r, '_> {
    pub(super) fn mount_files(
        &mut self,
        name: &str,
        mut files: FileSet,
        mut sub_path: Option<String>,
        source: &Field,
    ) -> Option<Mount> {
        source.charge(files.values().map(size).sum())?;
        // The kubelet mounts an empty folder for a part that the volume lacks.
        let is_missing = |part: &mut String| {
            let is_fixed = !part.contains(Reference::OPENING);
            is_fixed && !files.keys().any(|path| Path::new(path).starts_with(&part))
        };
        if sub_path.take_if(is_missing).is_some() {
            files.clear();
        }
        let files = Some(self.builder.file_set(name, files));
        Some(Mount { files, sub_path, read_only: true, ..Mount::default() })
    }

    pub(super) fn files(
        &mut self,
        kind: &str,
        source: &Field<'r>,
        container: &Field<'r>,
    ) -> FileSet {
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
        for file in files.values_mut() {
            file.mode = file.mode.or(default);
        }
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
        if let Some(config) = config.as_deref()
            && items.is_empty()
            && source.charge(config.values().map(size).sum()).is_some()
        {
            for (path, file) in config {
                files.insert(path.clone(), self.linked(kind, file));
            }
        }
        for item in items {
            let path = relative_path(&item.get("path"));
            let mode = mode(&item.get("mode"));
            let content = if kind == "downwardAPI" {
                self.downward(&item, container).map(file)
            } else {
                let key = item.get("key");
                let file = config.as_deref().and_then(|config| self.entry(config, &key, source));
                file.map(|file| self.linked(kind, file))
            };
            let content = content.filter(|content| item.charge(size(content)).is_some());
            item.get("path").required_text();
            if let (Some(path), Some(content)) = (path, content) {
                files.insert(path, File { mode, ..content });
            }
        }
    }

    /// A copy in which, unless it is a Secret's, the names of pods hold on the host.
    fn linked(&self, kind: &str, file: &File) -> File {
        let mut file = file.clone();
        if kind == "configMap" && !self.peers.is_empty() {
            file.text = Linker::new(self.peers).link(&Text::parse(&file.text)).to_value();
        }
        file
    }
}

fn mode(field: &Field) -> Option<Mode> {
    field.int(0..=0o777).map(Mode)
}

fn size(file: &File) -> usize {
    size_of::<File>() + file.text.len() + file.base64.as_ref().map_or(0, String::len)
}
