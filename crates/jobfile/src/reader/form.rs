//! Reads a map as a struct of the model, with every mistake in it reported.

use serde::de::DeserializeOwned;

use super::{Level, Reader, deserializer};
use crate::yaml::{Entry, Node};

/// Reads one field into the struct, and reports what is wrong with it.
pub type ReadField<T> = fn(&mut Reader, &Node, &mut T);

/// How a struct of the model is written in a file.
///
/// Each field is read by its type's `Deserialize`, so a new field needs no mention here. Only a
/// field with a short form, or with messages of its own, is listed in `special`. A field that
/// cannot be read is reported and keeps its default, and the others are still read.
pub struct Form<T: 'static> {
    pub level: Level,
    pub special: &'static [(&'static str, ReadField<T>)],
}

impl<T: DeserializeOwned + Default> Form<T> {
    /// Reads a map. `what` describes the map, for a node that is none.
    pub fn read(&self, reader: &mut Reader, node: &Node, what: &str) -> T {
        let entries = reader.map(node, what);
        self.read_entries(reader, entries, &[])
    }

    /// Reads some entries of a map. `placeholders` give a first value to the special fields that
    /// the struct cannot be made without.
    pub fn read_entries<'e>(
        &self,
        reader: &mut Reader,
        entries: impl IntoIterator<Item = &'e Entry>,
        placeholders: &'e [Entry],
    ) -> T {
        let mut plain = Vec::from_iter(placeholders);
        let mut special = Vec::new();
        for entry in entries {
            if reader.is_full() {
                break;
            }
            if self.level.is_unset(entry) {
                continue;
            }
            match self.special.iter().find(|(key, _)| *key == entry.key) {
                Some((_, read)) => special.push((entry, read)),
                None if self.level.has(&entry.key) => plain.push(entry),
                None => reader.refuse_key(entry, self.level.refuse(&entry.key)),
            }
        }
        let mut value = read_plain(reader, plain);
        for (entry, read) in special {
            reader.within(entry.key.clone(), |reader| read(reader, &entry.node, &mut value));
        }
        value
    }
}

/// Serde stops at the first mistake, so each field that has one is reported and taken out, and the
/// rest are read again. That happens at most once for each field of the struct.
fn read_plain<T: DeserializeOwned + Default>(reader: &mut Reader, mut entries: Vec<&Entry>) -> T {
    loop {
        let error = match deserializer::from_entries(&entries) {
            Ok(value) => return value,
            Err(error) => error,
        };
        let bad = entries.iter().position(|entry| error.is_under(&entry.key));
        reader.add_error(entries.first().map_or(0, |entry| entry.at), error);
        match bad {
            Some(position) => entries.remove(position),
            None => return T::default(),
        };
    }
}
