//! Lists jobs. The store's indexes choose them, the core describes those that are live, and the store
//! the rest. So of a job that waits, nothing is decoded or unpacked.

use std::{collections::BTreeMap, sync::Arc};

use ganger_api::{self as api, Error, ListQuery};
use ganger_core::{Allocation, AttemptRecord, Core, Dates, Job, JobRecord, JobState, Time};
use ganger_spec::{JobId, Name, Role, StartFolder, TaskIx};
use ganger_store::{Read, StoreError};

use super::{
    listing::{self, Candidate},
    paging::{page_size, stop_if},
    replicas::{Facts, Live},
};
use crate::{error::unavailable, storage::load, view};

/// Picks the folder that holds on the server's engine.
pub type PickFolder = Arc<dyn Fn(StartFolder) -> Option<String> + Send + Sync>;

/// The latest attempts of some jobs' first replicas, with their numbers. `None` says that there is none.
pub type LatestAttempts = BTreeMap<JobId, Option<(u32, AttemptRecord)>>;

/// One request for a list. Its reader takes [pages](Self::page) from the store, and
/// [looks](Self::look) at their live jobs in the core.
pub struct JobList {
    namespace: Name,
    query: ListQuery,
    states: Vec<api::JobState>,
    pick_folder: PickFolder,
}

/// A stretch of a list, newest first.
pub struct Page {
    pub entries: Vec<Entry>,
    /// The `before` of the next page, unless this is the last.
    pub next: Option<JobId>,
}

pub enum Entry {
    /// A job that may or may not pass the filters.
    Live(JobId),
    Ended(Box<api::Job>),
}

/// What the core has to say of a job that was live in the store.
pub enum Look {
    Shown(Box<api::Job>),
    LeftOut,
    /// It has ended since, so only the store has it.
    Ended,
    /// Replica 0 of this task may have had an attempt, which must be read first.
    NeedsAttempt(TaskIx),
}

impl JobList {
    pub fn new(namespace: Name, query: ListQuery, pick_folder: PickFolder) -> Result<Self, Error> {
        let states = query.state.iter().flat_map(|states| states.split(',')).map(|state| {
            serde_json::from_value::<api::JobState>(state.into())
                .map_err(|error| Error::invalid(format!("state: {error}")))
        });
        let states = states.collect::<Result<_, _>>()?;
        Ok(Self { namespace, query, states, pick_folder })
    }

    /// The most jobs that the list may have.
    pub fn limit(&self) -> usize {
        page_size(self.query.limit)
    }

    /// The entries below `before`. The page ends once it has `most_ended` finished jobs, or
    /// `most_entries` in all.
    pub fn page(
        &self,
        store: &impl Read,
        before: Option<JobId>,
        most_ended: usize,
        most_entries: usize,
    ) -> Result<Page, Error> {
        let query = ListQuery { before, ..self.query.clone() };
        let dates = load::dates(store).map_err(unavailable)?;
        let mut page = Page { entries: Vec::new(), next: None };
        let mut ended = 0;
        let mut failure = None;
        listing::visit_candidates(store, &self.namespace, &query, &self.states, |candidate| {
            let id = match candidate {
                Candidate::Live(id) => {
                    page.entries.push(Entry::Live(id));
                    id
                }
                Candidate::Ended(record) => {
                    let id = record.id;
                    match self.describe_stored(store, &dates, record) {
                        Ok(Some(job)) => {
                            page.entries.push(Entry::Ended(Box::new(job)));
                            ended += 1;
                        }
                        Ok(None) => {}
                        Err(error) => failure = Some(error),
                    }
                    id
                }
            };
            if ended == most_ended || page.entries.len() == most_entries {
                page.next = Some(id);
            }
            stop_if(page.next.is_some() || failure.is_some())
        })
        .map_err(unavailable)?;
        failure.map_or(Ok(page), |error| Err(unavailable(error)))
    }

    /// The job as the store has it, if it is there and passes the filters.
    pub fn stored(&self, store: &impl Read, id: JobId) -> Result<Option<api::Job>, StoreError> {
        let Some(record) = load::record(store, id)? else { return Ok(None) };
        self.describe_stored(store, &load::dates(store)?, record)
    }

    fn describe_stored(
        &self,
        store: &impl Read,
        dates: &Dates,
        record: JobRecord,
    ) -> Result<Option<api::Job>, StoreError> {
        let mut shown = view::summary(dates, &record, &record.run, None);
        if !self.query.admits(&shown) {
            return Ok(None);
        }
        if self.query.first_replica == Some(true) {
            let job = Job::restore(load::job(store, record)?);
            if let Some(task) = first_task(&job) {
                let latest = load::latest_attempt(store, shown.id, task, 0)?;
                let latest = latest.as_ref().map(|(number, record)| (*number, record));
                let facts = Facts { job: &job, position: (task, 0), live: None, latest };
                // Only a running attempt is described by the time.
                let replica = facts.describe(dates, Time::default());
                shown.first_replica = Some(self.first_replica(&job, task, replica, None));
            }
        }
        Ok(Some(shown))
    }

    /// Describes a live job. `latest` has the attempts that earlier looks have asked for.
    pub fn look(&self, core: &Core, now: Time, id: JobId, latest: &LatestAttempts) -> Look {
        let Some(job) = core.job(id) else { return Look::Ended };
        let JobRecord { name, owner, queue, labels, run, .. } = job.record();
        if !self.query.admits_names(name, owner, queue, labels) {
            return Look::LeftOut;
        }
        // Only the state of a job that has room depends on its reason, which is slow to work out.
        if run.state() != JobState::Running && !self.query.admits_state(view::job_state(run, None))
        {
            return Look::LeftOut;
        }
        let mut shown = view::JobView::live(job, core, now).summary();
        if !self.query.admits(&shown) {
            return Look::LeftOut;
        }
        if self.query.first_replica == Some(true)
            && let Some(task) = first_task(job)
        {
            let (allocation, live) = find_first_replica(core, job, task).unzip();
            let is_current = matches!(live, Some(Live::Current(_)));
            let has_past = run.number > 1 || job.task_record(task).ended.is_some();
            let latest = match latest.get(&id) {
                Some(read) => read.as_ref().map(|(number, record)| (*number, record)),
                None if has_past && !is_current => return Look::NeedsAttempt(task),
                None => None,
            };
            let facts = Facts { job, position: (task, 0), live, latest };
            let mut replica = facts.describe(core.dates(), now);
            if let Some(allocation) = allocation.filter(|_| is_current) {
                let place = core.place_of(allocation);
                (replica.latest.node, replica.latest.gpus) = (Some(place.node), place.gpus);
            }
            shown.first_replica = Some(self.first_replica(job, task, replica, allocation));
        }
        Look::Shown(Box::new(shown))
    }

    fn first_replica(
        &self,
        job: &Job,
        task: TaskIx,
        replica: api::Replica,
        allocation: Option<&Allocation>,
    ) -> Box<api::FirstReplica> {
        let resources = match allocation {
            Some(allocation) => view::by_resource(allocation.amounts()),
            None => view::by_resource(&view::TaskRooms::of(job, None).take(task).each),
        };
        Box::new(api::FirstReplica {
            replica,
            resources,
            timeout: job.task_timeout(task).or(job.timeout()),
            folder: (self.pick_folder)(job.plan().submission.first_start_folder()),
        })
    }
}

/// The job's first main task, unless that has no replica.
fn first_task(job: &Job) -> Option<TaskIx> {
    let plan = job.plan();
    plan.tasks().find(|task| plan.role(*task) == Role::Main).filter(|task| plan.replicas(*task) > 0)
}

fn find_first_replica<'a>(
    core: &'a Core,
    job: &'a Job,
    task: TaskIx,
) -> Option<(&'a Allocation, Live<'a>)> {
    let mut of_task = core.allocations_of(job).filter(|allocation| allocation.task == task);
    of_task.find_map(|allocation| {
        let (_, live) = Live::all_in(allocation).find(|(index, _)| *index == 0)?;
        Some((allocation, live))
    })
}
