//! A container's variables and words.

use std::{collections::BTreeMap, num::NonZeroU64, rc::Rc};

use ganger_spec::{File, FileSet, Reference, kubernetes::Quantity, limits};

use super::{TaskReader, link::Linker, resources::Requirements};
use crate::{
    catalog::ConfigKind,
    quantity,
    read::Field,
    text::{ENTRY_BYTES, Piece, Text, plain},
};

pub(super) type Variables = BTreeMap<String, Text>;

impl<'r> TaskReader<'r, '_> {
    pub(super) fn variables(&mut self, container: &Field<'r>) -> Variables {
        let mut variables = Variables::new();
        if self.spec.get("enableServiceLinks").value().is_none_or(|value| value != false) {
            for (name, value) in self.peers.service_variables() {
                self.define(&mut variables, &name, value, container);
            }
        }
        let overrides = self.builder.catalog.context.overrides;
        let is_overridden = |name: &str| overrides.is_some_and(|env| env.contains_key(name));
        for (name, value) in overrides.into_iter().flatten() {
            self.define(&mut variables, name, Text::parse(&Reference::escape(value)), container);
        }
        for source in container.get("envFrom").items() {
            let prefix = plain(source.get("prefix").text().unwrap_or_default());
            let kinds =
                [("configMapRef", ConfigKind::ConfigMap), ("secretRef", ConfigKind::Secret)];
            for (key, kind) in kinds {
                let Some(reference) = source.get(key).present() else { continue };
                let Some(files) = self.config(kind, &reference, "name") else { continue };
                for (name, file) in files.iter() {
                    let name = format!("{prefix}{name}");
                    if !is_overridden(&name)
                        && let Some(value) = self.file_as_value(file, &reference)
                    {
                        self.define(&mut variables, &name, value, &reference);
                    }
                }
            }
        }
        for entry in container.get("env").items() {
            let literal = entry.get("value");
            let source = entry.get("valueFrom");
            let Some(name) = entry.get("name").required_text() else { continue };
            if is_overridden(&plain(name)) {
                continue;
            }
            let value = if source.says_something() {
                source.require(literal.text().is_none(), "cannot be given beside `value`");
                self.value_from(&source, container)
            } else {
                self.expanded(literal.string().unwrap_or_default(), &variables, &literal, name)
            };
            if let Some(value) = value {
                self.define(&mut variables, &plain(name), value, &entry);
            }
        }
        variables
    }

    fn define(&mut self, variables: &mut Variables, name: &str, value: Text, field: &Field) {
        if field.charge(ENTRY_BYTES + name.len() + value.size()).is_none() {
            return;
        }
        variables.insert(name.into(), Linker::for_variable(self.peers, name).link(&value));
        if matches!(name, "MASTER_ADDR" | "MASTER_PORT")
            && let Some(port) = self.master_port(variables)
        {
            variables.insert("MASTER_PORT".into(), Text::parse(&port.to_string()));
        }
    }

    /// A reference for `MASTER_PORT`, where the author set PyTorch's variables by hand, so that the
    /// port can be allocated too.
    fn master_port(&mut self, variables: &Variables) -> Option<Reference> {
        if self.builder.catalog.context.overrides.is_some_and(|env| env.contains_key("MASTER_PORT"))
        {
            return None;
        }
        let [Piece::Literal(number)] = variables.get("MASTER_PORT")?.pieces() else { return None };
        let number = number.parse().ok()?;
        let peer = match variables.get("MASTER_ADDR")?.pieces() {
            [Piece::Reference(Reference::Host(Some(peer)))] => peer.clone(),
            [Piece::Reference(Reference::Alias(name))] => self.peers.replica(name)?,
            _ => return None,
        };
        let name = self.peers.declared_port(&peer.task, number)?;
        let name = name.filter(|name| name.starts_with(|c: char| c.is_ascii_alphabetic()));
        let name = name.map_or_else(|| format!("port-{number}"), str::to_owned);
        Some(self.builder.port(&peer.task, peer.index, &name, number))
    }

    pub(super) fn words(
        &self,
        list: &Field,
        variables: &Variables,
        linker: &mut Linker,
    ) -> Vec<String> {
        let word = |(text, field): (&str, Field)| {
            let word = linker.link(&self.expanded(text, variables, &field, "the word")?);
            field.charge(word.size())?;
            Some(word.to_word())
        };
        list.texts().into_iter().filter_map(word).collect()
    }

    pub(super) fn expanded(
        &self,
        text: &str,
        variables: &Variables,
        field: &Field,
        what: &str,
    ) -> Option<Text> {
        let expanded = Text::parse(text).expand(|name| variables.get(name));
        expanded.or_else(|| {
            let most = limits::ARGUMENT_BYTES;
            field.refuse(format!("{what} is longer than the {most} bytes that a program can take"))
        })
    }

    fn value_from(&mut self, source: &Field<'r>, container: &Field<'r>) -> Option<Text> {
        let kinds =
            [("configMapKeyRef", ConfigKind::ConfigMap), ("secretKeyRef", ConfigKind::Secret)];
        for (key, kind) in kinds {
            let Some(reference) = source.get(key).present() else { continue };
            let key = reference.get("key");
            let files = self.config(kind, &reference, "name");
            key.required_text()?;
            let file = self.entry(files.as_deref()?, &key, &reference)?;
            return self.file_as_value(file, &reference);
        }
        self.downward(source, container).map(|text| Text::parse(&text))
    }

    fn file_as_value(&self, file: &File, reference: &Field) -> Option<Text> {
        if file.base64.is_some() {
            reference.warn_off_cluster("binary data is left out, as it cannot be a variable");
            return None;
        }
        reference.charge(file.text.len())?;
        Some(if file.secret { Text::secret(&plain(&file.text)) } else { Text::parse(&file.text) })
    }

    /// The files of the ConfigMap or Secret that `reference` names under `key`.
    pub(super) fn config(
        &mut self,
        kind: ConfigKind,
        reference: &Field,
        key: &str,
    ) -> Option<Rc<FileSet>> {
        let field = reference.get(key);
        let is_optional = reference.get("optional").is_true();
        let name = field.required_text()?;
        let files = self.builder.config(kind, name);
        if files.is_none() && !is_optional {
            let namespace = self.builder.id.namespace();
            field.block_off_cluster(self.builder.catalog.missing_config(kind, name, namespace));
        }
        files
    }

    pub(super) fn entry<'f>(
        &self,
        files: &'f FileSet,
        key: &Field,
        reference: &Field,
    ) -> Option<&'f File> {
        let name = key.required_text()?;
        let file = files.get(name);
        if file.is_none() && !reference.get("optional").is_true() {
            key.block(format!("there is no key {name:?}"));
        }
        file
    }

    /// The value of a `fieldRef` or a `resourceFieldRef`.
    pub(super) fn downward(&self, source: &Field<'r>, container: &Field<'r>) -> Option<String> {
        match (source.get("fieldRef").present(), source.get("resourceFieldRef").present()) {
            (Some(reference), None) => self.pod_field(&reference),
            (None, Some(reference)) => self.resource_field(&reference, container),
            (Some(_), Some(_)) => source.refuse("can have only one source"),
            (None, None) => {
                source.block_off_cluster("has no source that can be read without a cluster");
                None
            }
        }
    }

    fn pod_field(&self, reference: &Field) -> Option<String> {
        reference.get("apiVersion").one_of(&["v1"]);
        let field = reference.get("fieldPath");
        let path = field.required_text()?;
        for (map, what) in [("labels", "label"), ("annotations", "annotation")] {
            let Some(rest) = path.strip_prefix(&format!("metadata.{map}")) else { continue };
            let map = self.pod.metadata()[map].as_object()?;
            if rest.is_empty() {
                let sorted = BTreeMap::from_iter(map).into_iter();
                let lines: Vec<_> = sorted.map(|(key, value)| format!("{key}={value}")).collect();
                return Some(lines.join("\n"));
            }
            let Some(key) = rest.strip_prefix("['").and_then(|inside| inside.strip_suffix("']"))
            else {
                break;
            };
            let value = map.get(key).and_then(|value| value.as_str());
            if value.is_none() {
                field.warn_off_cluster(format!("the pod has no such {what}, so this is empty"));
            }
            return Some(value.unwrap_or_default().into());
        }
        Some(match path {
            "metadata.name" => self.pod.name().into(),
            "metadata.namespace" => self.builder.id.namespace().into(),
            "metadata.uid" => format!("{}-{}", Reference::Job, Reference::Tag),
            "spec.nodeName" => Reference::Node.to_string(),
            "spec.serviceAccountName" => {
                let named = self.pod.setting("serviceAccountName");
                named.or(self.pod.setting("serviceAccount")).unwrap_or("default").into()
            }
            "status.podIP" | "status.podIPs" => Reference::Ip.to_string(),
            "status.hostIP" | "status.hostIPs" => {
                field.warn_off_cluster("is the replica's own address without a cluster");
                Reference::Ip.to_string()
            }
            _ => return field.refuse(format!("{path:?} is not a field that a pod can read")),
        })
    }

    fn resource_field(&self, reference: &Field, container: &Field<'r>) -> Option<String> {
        let name = reference.get("containerName");
        let field = reference.get("resource");
        let divisor =
            quantity::read(&reference.get("divisor")).filter(|divisor| !divisor.is_zero());
        let needs = match name.text() {
            None => Requirements::of(container),
            Some(wanted) => {
                let lists = ["containers", "initContainers"].map(|key| self.spec.get(key).items());
                let named =
                    lists.iter().flatten().find(|other| other.get("name").text() == Some(wanted));
                Requirements::of(named.or_else(|| name.refuse("the pod has no such container"))?)
            }
        };
        let unit = divisor.unwrap_or(Quantity::ONE);
        let name = match field.required_text()?.split_once('.') {
            Some(("requests", name)) => {
                let request = needs.requests.get(name).copied().unwrap_or_default();
                return Some(request.in_units_of(unit).to_string());
            }
            Some(("limits", name)) => name,
            _ => return field.refuse("must be like `requests.cpu` or `limits.memory`"),
        };
        // Without a limit of its own or of its pod's, a container is told what its node has.
        let limits =
            [needs, Requirements::of(&self.spec)].map(|needs| needs.limits.get(name).copied());
        if let Some(limit) = limits.into_iter().flatten().find(|limit| !limit.is_zero()) {
            return Some(limit.in_units_of(unit).to_string());
        }
        let reference = match name {
            "cpu" => Reference::MachineCpus { unit: NonZeroU64::new(unit.milli().0)? },
            "memory" => Reference::MachineMemory { unit: NonZeroU64::new(unit.bytes().0)? },
            _ => {
                field.warn_off_cluster("is left out: the container has no such limit");
                return None;
            }
        };
        Some(reference.to_string())
    }
}
