//! Reads and writes parents: their records, their definitions and their histories.

use std::collections::{BTreeMap, BTreeSet};

use ganger_api::{ParentEvent, word};
use ganger_core::Dates;
use ganger_services::{Event, service::Service, template::Template};
use ganger_spec::JobId;
use ganger_store::{Order, Read, StoreError};

use super::{Entry, Parent, Parents};
use crate::{
    keys,
    schema::ParentRecord,
    storage::{Writes, read},
    webhooks::Webhooks,
};

const EVENTS_KEPT: u64 = 200;

/// What the store has of a parent, so that only the difference is written.
#[derive(Default)]
pub struct Saved {
    record: Option<ParentRecord>,
    revisions: BTreeSet<u32>,
    last_event: u64,
}

impl Parents {
    pub fn restore(store: &impl Read) -> Result<Self, StoreError> {
        let mut parents = Self::default();
        for id in read::indexed_jobs(store, keys::parent_ids())? {
            let (parent, saved) = load(store, id)?;
            parents.insert(parent, saved);
        }
        Ok(parents)
    }

    /// Whether all of a parent can be read, so that a repair may keep it.
    pub fn is_whole(store: &impl Read, id: JobId) -> bool {
        load(store, id).is_ok()
    }

    /// Adds events to a parent's history, and queues them for the webhooks that want them.
    pub fn record_events(
        &mut self,
        id: JobId,
        events: Vec<Event>,
        dates: &Dates,
        writes: &mut Writes,
        webhooks: &mut Webhooks,
    ) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let topic = match entry.parent {
            Parent::Service(_) => "service",
            Parent::Template(_) => "template",
        };
        for Event { at, kind, message, by } in events {
            entry.saved.last_event += 1;
            let seq = entry.saved.last_event;
            let name = entry.parent.identity().name.clone();
            let event = ParentEvent {
                seq,
                at: dates.timestamp(at),
                id,
                name,
                kind: word(kind),
                message,
                by,
            };
            writes.put(keys::parent_events(id).u64(seq), &event);
            if seq > EVENTS_KEPT {
                writes.delete(keys::parent_events(id).u64(seq - EVENTS_KEPT));
            }
            webhooks.announce(writes, dates, at, &format!("{topic}.{}", event.kind), || &event);
        }
    }

    /// Writes the parents that were edited, and deletes those that are gone. Returns whether any
    /// was edited.
    pub fn save(&mut self, store: &impl Read, writes: &mut Writes) -> Result<bool, StoreError> {
        let unsaved = std::mem::take(&mut self.unsaved);
        for &id in &unsaved {
            let entry = self.entries.get_mut(&id).expect("an unsaved parent is in memory");
            if entry.is_gone() {
                self.delete(id, store, writes)?;
            } else {
                entry.save(store, writes)?;
            }
        }
        Ok(!unsaved.is_empty())
    }

    fn delete(
        &mut self,
        id: JobId,
        store: &impl Read,
        writes: &mut Writes,
    ) -> Result<(), StoreError> {
        self.mark_reconciled(id, None);
        self.entries.remove(&id);
        self.names.retain(|_, named| *named != id);
        writes.delete(keys::parent_ids().u64(id.0));
        writes.delete_under(store, keys::parent_data(id))
    }
}

impl Entry {
    fn is_gone(&self) -> bool {
        match &self.parent {
            Parent::Service(service) => service.is_gone(),
            Parent::Template(_) => self.is_removed,
        }
    }

    fn save(&mut self, store: &impl Read, writes: &mut Writes) -> Result<(), StoreError> {
        let id = self.parent.identity().id;
        let saved = &mut self.saved;
        let mut revisions = BTreeSet::new();
        let record = match &self.parent {
            Parent::Service(service) => {
                for (&revision, definition) in &service.definitions {
                    revisions.insert(revision);
                    if !saved.revisions.contains(&revision) {
                        writes.stage(keys::parent_definition(id, revision), definition);
                    }
                }
                ParentRecord::Service(service.record.clone())
            }
            Parent::Template(template) => {
                let revision = template.record.revision;
                revisions.insert(revision);
                if !saved.revisions.contains(&revision) {
                    writes.stage(keys::parent_definition(id, revision), &template.definition);
                }
                ParentRecord::Template(template.record.clone())
            }
        };
        for unused in saved.revisions.difference(&revisions) {
            writes.delete_under(store, keys::parent_definition(id, *unused))?;
        }
        if saved.record.is_none() {
            writes.mark(keys::parent_ids().u64(id.0));
        }
        if saved.record.as_ref() != Some(&record) {
            writes.put_in_chunks(keys::parent_record(id), &record);
        }
        saved.record = Some(record);
        saved.revisions = revisions;
        Ok(())
    }
}

fn load(store: &impl Read, id: JobId) -> Result<(Parent, Saved), StoreError> {
    let record: ParentRecord = read::chunked(store, keys::parent_record(id))?;
    let mut revisions = BTreeSet::new();
    let parent = match record.clone() {
        ParentRecord::Service(record) => {
            revisions.extend(record.revisions.iter().map(|revision| revision.number));
            let mut definitions = BTreeMap::new();
            for &revision in &revisions {
                let key = keys::parent_definition(id, revision);
                definitions.insert(revision, read::chunked(store, key)?);
            }
            Parent::Service(Service::restore(record, definitions))
        }
        ParentRecord::Template(record) => {
            revisions.insert(record.revision);
            let definition = read::chunked(store, keys::parent_definition(id, record.revision))?;
            Parent::Template(Template::restore(record, definition))
        }
    };
    let last = read::first(store, keys::parent_events(id), Order::Descending)?;
    let last_event = last.map_or(0, |(key, _)| keys::last_u64(&key, 0));
    Ok((parent, Saved { record: Some(record), revisions, last_event }))
}
