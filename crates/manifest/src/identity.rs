//! A manifest's `metadata`, and the names in it.

use std::collections::BTreeMap;

use ganger_spec::{
    Name, Reference,
    kubernetes::{DNS_LABEL_BYTES, has_dns_label_syntax, is_dns_label},
};

use crate::{read::Field, text::ENTRY_BYTES};

const SET_BY_THE_API_SERVER: [&str; 10] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// The kind, names and labels of a manifest that stands for a job.
#[derive(Debug, Clone)]
pub struct Identity {
    pub api_version: String,
    pub kind: String,
    /// The job's name in Ganger.
    pub name: Name,
    /// The job's name upstream, from which those of its pods are made. It may hold a reference.
    pub base_name: String,
    pub namespace: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl Identity {
    pub fn of(root: &Field, default_namespace: Option<&str>) -> Option<Self> {
        let metadata = root.get("metadata").required()?;
        let (labels, annotations) = labels_and_annotations(&metadata);
        let name = metadata.get("name");
        let prefix = metadata.get("generateName");
        let (name, base_name) = match (name.text(), prefix.text()) {
            (None, Some(text)) => {
                check_name(&prefix, &format!("{text}0"), 253)?;
                // Kubernetes cuts the prefix likewise, to leave room for five characters.
                let text = &text[..text.len().min(DNS_LABEL_BYTES - 5)];
                (text, format!("{text}{}", Reference::Job))
            }
            _ => {
                let text = name.required_text()?;
                check_name(&name, text, DNS_LABEL_BYTES)?;
                (text, text.to_owned())
            }
        };
        Some(Self {
            api_version: root.get("apiVersion").text()?.into(),
            kind: root.get("kind").text()?.into(),
            name: Name::resembling(name),
            base_name,
            namespace: dns_label(&metadata.get("namespace"))
                .or(default_namespace)
                .map(str::to_owned),
            labels,
            annotations,
        })
    }

    /// About how much memory a copy takes.
    pub fn memory_size(&self) -> usize {
        let pairs = self.labels.iter().chain(&self.annotations);
        pairs.map(|(key, value)| ENTRY_BYTES + key.len() + value.len()).sum()
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }
}

type Pairs = BTreeMap<String, String>;

/// Reads any `metadata`, and accepts what only names the object.
pub fn labels_and_annotations(metadata: &Field) -> (Pairs, Pairs) {
    metadata.accept(&SET_BY_THE_API_SERVER);
    for key in ["name", "generateName", "namespace"] {
        metadata.get(key).string();
    }
    let pairs = |key| {
        metadata
            .get(key)
            .pairs()
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()))
            .collect()
    };
    (pairs("labels"), pairs("annotations"))
}

/// The name of something that is no job.
pub fn object_name<'a>(root: &Field<'a>) -> Option<&'a str> {
    let metadata = root.get("metadata").required()?;
    labels_and_annotations(&metadata);
    let field = metadata.get("name");
    let name = field.required_text()?;
    check_name(&field, name, 253)?;
    Some(name)
}

fn check_name(field: &Field, name: &str, most: usize) -> Option<()> {
    if name.len() > most {
        return field.refuse(format!("has more than {most} characters"));
    }
    if !name.split('.').all(has_dns_label_syntax) {
        return field.refuse(
            "must be lower-case letters, digits, `-` and `.`, with neither sign at an end",
        );
    }
    Some(())
}

/// The field's text, if it has any and that can be a part of a host name.
pub fn dns_label<'a>(field: &Field<'a>) -> Option<&'a str> {
    let text = field.text()?;
    if !is_dns_label(text) {
        return field
            .refuse("must be up to 63 lower-case letters, digits and `-`, with no `-` at an end");
    }
    Some(text)
}

pub fn required_dns_label<'a>(field: &Field<'a>) -> Option<&'a str> {
    field.required_text()?;
    dns_label(field)
}
