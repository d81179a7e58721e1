//! Adds up what users have used in a period.

use std::{collections::BTreeMap, ops::ControlFlow};

use ganger_api::{Error, Usage, UsageQuery};
use ganger_core::{Date, Dates, Time, UsageRecord};
use ganger_spec::Name;
use ganger_store::{Order, Read, StoreError};

use crate::{
    error::unavailable,
    keys, schema,
    storage::{load, read},
};

/// Makes the totals of `all_time` those of the period, and drops those who ran nothing in it.
pub fn in_period(
    store: &impl Read,
    now: Time,
    all_time: Vec<Usage>,
    query: UsageQuery,
) -> Result<Vec<Usage>, Error> {
    if let Some((since, until)) = query.since.zip(query.until)
        && since >= until
    {
        return Err(Error::invalid(format!(
            "since ({since:.0}) must be before until ({until:.0})"
        )));
    }
    let emptied = |usage: Usage| {
        let name = (usage.queue.clone(), usage.user.clone());
        let usage = Usage {
            attempts: 0,
            cpu_seconds: 0.0,
            gpu_seconds: 0.0,
            memory_byte_seconds: 0.0,
            ..usage
        };
        (name, usage)
    };
    let mut period = Period {
        since: query.since.map_or(Date(0), Date::from),
        until: query.until.map_or(Date(u64::MAX), Date::from),
        dates: load::dates(store).map_err(unavailable)?,
        totals: all_time.into_iter().map(emptied).collect(),
    };
    period
        .add_finished(store)
        .and_then(|()| period.add_running(store, now))
        .map_err(unavailable)?;
    Ok(period.totals.into_values().filter(|usage| usage.attempts > 0).collect())
}

struct Period {
    since: Date,
    until: Date,
    dates: Dates,
    /// By queue and user.
    totals: BTreeMap<(Name, Name), Usage>,
}

impl Period {
    /// Reads the records that were made after the period too, since their attempts may have begun
    /// in it.
    fn add_finished(&mut self, store: &impl Read) -> Result<(), StoreError> {
        read::visit(store, read::under(keys::usage_records()), Order::Descending, |key, value| {
            if self.dates.date(keys::usage_hour_end(key)) < self.since {
                return Ok(ControlFlow::Break(()));
            }
            self.add(schema::decode(key, value)?);
            Ok(ControlFlow::Continue(()))
        })
    }

    fn add_running(&mut self, store: &impl Read, now: Time) -> Result<(), StoreError> {
        for allocation in load::allocations(store)? {
            if let Some(started) = allocation.live().find_map(|attempt| attempt.started)
                && let Some(job) = load::record(store, allocation.job)?
            {
                self.add(UsageRecord::new(&job, &allocation, started, now.since(started)));
            }
        }
        Ok(())
    }

    /// Adds as much of the record as lies in the period.
    fn add(&mut self, record: UsageRecord) {
        // A record lasts at least a moment, so that it lies in exactly one of two adjoining periods.
        let length = record.to.since(record.from).as_micros().max(1);
        let to = self.dates.date(record.to).0;
        let from = to.saturating_sub(length);
        let within = to.min(self.until.0).saturating_sub(from.max(self.since.0));
        let part = within as f64 / length as f64;
        if let Some(usage) = self.totals.get_mut(&(record.queue, record.user)) {
            usage.attempts += (record.attempts as f64 * part).ceil() as u64;
            usage.cpu_seconds += record.cpu_seconds * part;
            usage.gpu_seconds += record.gpu_seconds * part;
            usage.memory_byte_seconds += record.byte_seconds * part;
        }
    }
}
