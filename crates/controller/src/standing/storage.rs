//! The records of services and stored jobs, their definitions, and their own histories.

use std::collections::{BTreeMap, BTreeSet};

use ganger_api::{Error, ParentEvent, word};
use ganger_services::{Entry, service, template};
use ganger_spec::JobId;
use ganger_store::{Order, Read, Store, StoreError};
use serde::{Deserialize, Serialize};

use super::{Body, Parents};
use crate::{Controller, keys, load, unavailable};

const EVENTS_KEPT: u64 = 200;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Record {
    Service(service::Record),
    Template(template::Record),
}

/// What the store has of one.
#[derive(Default)]
pub(super) struct Saved {
    record: Option<Record>,
    revisions: BTreeSet<u32>,
    last_event: u64,
}

pub fn events(store: &impl Read, id: JobId, after: u64) -> Result<Vec<ParentEvent>, Error> {
    let all: Vec<ParentEvent> =
        load::collect(store, keys::parent_events(id), load::decode).map_err(unavailable)?;
    Ok(all.into_iter().filter(|event| event.seq > after).collect())
}

impl Parents {
    pub fn restore(store: &impl Read) -> Result<Self, StoreError> {
        let mut standing = Self::default();
        for id in load::collect(store, keys::standing_ids(), |key, _| Ok(keys::indexed_job(key)))? {
            let (body, saved) = read(store, id)?;
            standing.insert(body, saved);
        }
        Ok(standing)
    }

    /// For a repair, which keeps those that can be read.
    pub fn is_whole(store: &impl Read, id: JobId) -> bool {
        read(store, id).is_ok()
    }
}

fn read(store: &impl Read, id: JobId) -> Result<(Body, Saved), StoreError> {
    let record: Record = load::chunked(store, keys::standing_record(id))?;
    let key = |revision| keys::standing_definition(id, revision);
    let (body, revisions) = match record.clone() {
        Record::Service(record) => {
            let numbers: BTreeSet<_> = record.revisions.iter().map(|it| it.number).collect();
            let definitions =
                numbers.iter().map(|number| Ok((*number, load::chunked(store, key(*number))?)));
            let definitions = definitions.collect::<Result<BTreeMap<_, _>, StoreError>>()?;
            (Body::Service(service::Service::restore(record, definitions)), numbers)
        }
        Record::Template(record) => {
            let (definition, revision) =
                (load::chunked(store, key(record.revision))?, record.revision);
            (Body::Template(template::Template::restore(record, definition)), [revision].into())
        }
    };
    let last = load::first(store, keys::parent_events(id), Order::Descending)?;
    let last_event = last.map_or(0, |(key, _)| keys::last_u64(&key, 0));
    Ok((body, Saved { record: Some(record), revisions, last_event }))
}

impl<S: Store> Controller<S> {
    pub(super) fn note(&mut self, id: JobId, entries: Vec<Entry>) {
        let Some(member) = self.standing.members.get_mut(&id) else { return };
        for Entry { at, kind, message, by } in entries {
            member.saved.last_event += 1;
            let (seq, name) = (member.saved.last_event, member.body.identity().name.clone());
            let event = ParentEvent {
                seq,
                at: self.core.dates().timestamp(at),
                id,
                name,
                kind: word(kind),
                message,
                by,
            };
            self.writes.put(keys::parent_events(id).u64(seq), &event);
            if seq > EVENTS_KEPT {
                self.writes.delete(keys::parent_events(id).u64(seq - EVENTS_KEPT));
            }
            let topic = if let Body::Service(_) = member.body { "service" } else { "template" };
            self.webhooks.announce(
                &mut self.writes,
                self.core.dates(),
                at,
                &format!("{topic}.{}", event.kind),
                || &event,
            );
        }
    }

    /// Says whether there was anything to look at.
    pub(crate) fn save_standing(&mut self) -> Result<bool, StoreError> {
        let unsaved = std::mem::take(&mut self.standing.unsaved);
        for &id in &unsaved {
            let member = self.standing.members.get_mut(&id).expect("an unsaved one is in memory");
            if member.is_removed || matches!(&member.body, Body::Service(it) if it.is_gone()) {
                self.forget_standing(id)?;
                continue;
            }
            let (saved, key) =
                (&mut member.saved, |revision| keys::standing_definition(id, revision));
            let (record, revisions): (_, BTreeSet<_>) = match &member.body {
                Body::Service(service) => {
                    let new = service
                        .definitions
                        .iter()
                        .filter(|(number, _)| !saved.revisions.contains(number));
                    new.for_each(|(number, definition)| {
                        self.writes.stage(key(*number), definition)
                    });
                    (
                        Record::Service(service.record.clone()),
                        service.definitions.keys().copied().collect(),
                    )
                }
                Body::Template(template) => {
                    if !saved.revisions.contains(&template.record.revision) {
                        self.writes.stage(key(template.record.revision), &template.definition);
                    }
                    (Record::Template(template.record.clone()), [template.record.revision].into())
                }
            };
            for unused in saved.revisions.difference(&revisions) {
                self.writes.delete_under(&self.store, key(*unused))?;
            }
            if saved.record.is_none() {
                self.writes.mark(keys::standing_ids().u64(id.0));
            }
            if saved.record.as_ref() != Some(&record) {
                self.writes.put_in_chunks(keys::standing_record(id), &record);
            }
            (saved.record, saved.revisions) = (Some(record), revisions);
        }
        Ok(!unsaved.is_empty())
    }

    fn forget_standing(&mut self, id: JobId) -> Result<(), StoreError> {
        self.standing.set_wake(id, None);
        self.standing.untended.remove(&id);
        self.standing.members.remove(&id);
        self.standing.names.retain(|_, named| *named != id);
        self.writes.delete(keys::standing_ids().u64(id.0));
        self.writes.delete_under(&self.store, keys::standing(id))
    }
}
