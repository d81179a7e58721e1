//! Lists jobs. The store's indexes choose them, the core describes those that are live, and the store
//! the rest. So of a job that waits, nothing is decoded or unpacked.

use std::{collections::BTreeMap, marker::PhantomData, sync::Arc};

use ganger_api::{self as api, Error, ListFacts, ListQuery};
use ganger_core::{
    Allocation, Amounts, AttemptRecord, Cause, Core, Dates, Dimension, Job, JobRecord, JobState,
    Time,
};
use ganger_spec::{JobId, Name, Role, Span, StartFolder, TaskIx};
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

/// The form in which a list describes its jobs.
pub trait Listed: Sized {
    /// Whether it says anything of a job's first replica, which for a finished job is slow to read.
    const HAS_FIRST_REPLICA: bool;

    /// `waiting` is why the job waits, if it does.
    fn new(
        dates: &Dates,
        record: &JobRecord,
        waiting: Option<Cause>,
        first: Option<FirstReplica>,
    ) -> Self;
}

/// Replica 0 of a job's first main task.
pub struct FirstReplica {
    amounts: Amounts,
    timeout: Option<Span>,
    folder: Option<String>,
    /// `None` if it has had no attempt.
    attempted: Option<Box<api::Replica>>,
}

impl Listed for api::Job {
    const HAS_FIRST_REPLICA: bool = false;

    fn new(
        dates: &Dates,
        record: &JobRecord,
        waiting: Option<Cause>,
        _: Option<FirstReplica>,
    ) -> Self {
        view::summary(dates, record, &record.run, waiting)
    }
}

impl Listed for api::JobBrief {
    const HAS_FIRST_REPLICA: bool = true;

    fn new(
        dates: &Dates,
        record: &JobRecord,
        waiting: Option<Cause>,
        first: Option<FirstReplica>,
    ) -> Self {
        let brief = view::brief(dates, record, waiting);
        let Some(FirstReplica { amounts, timeout, folder, attempted }) = first else {
            return brief;
        };
        let in_units = |dimension| view::in_units(&dimension, amounts.get(&dimension));
        Self {
            cpu: in_units(Dimension::Cpu),
            memory_bytes: amounts.get(&Dimension::Memory),
            gpu: in_units(Dimension::Gpu),
            timeout,
            folder,
            attempts: attempted.as_ref().map_or(0, |replica| replica.attempts),
            latest: attempted.map(|replica| replica.latest.into()),
            ..brief
        }
    }
}

/// One request for a list. Its reader takes [pages](Self::page) from the store, and
/// [looks](Self::look) at their live jobs in the core.
pub struct JobList<T> {
    namespace: Name,
    query: ListQuery,
    states: Vec<api::JobState>,
    pick_folder: PickFolder,
    form: PhantomData<fn() -> T>,
}

/// A stretch of a list, newest first.
pub struct Page<T> {
    pub entries: Vec<Entry<T>>,
    /// The `before` of the next page, unless this is the last.
    pub next: Option<JobId>,
}

pub enum Entry<T> {
    /// A job that may or may not pass the filters.
    Live(JobId),
    Ended(Box<T>),
}

/// What the core has to say of a job that was live in the store.
pub enum Look<T> {
    Shown(T),
    LeftOut,
    /// It has ended since, so only the store has it.
    Ended,
    /// Replica 0 of this task may have had an attempt, which must be read first.
    NeedsAttempt(TaskIx),
}

impl<T: Listed> JobList<T> {
    pub fn new(namespace: Name, query: ListQuery, pick_folder: PickFolder) -> Result<Self, Error> {
        let states = query.state.iter().flat_map(|states| states.split(',')).map(|state| {
            serde_json::from_value::<api::JobState>(state.into())
                .map_err(|error| Error::invalid(format!("state: {error}")))
        });
        let states = states.collect::<Result<_, _>>()?;
        Ok(Self { namespace, query, states, pick_folder, form: PhantomData })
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
    ) -> Result<Page<T>, Error> {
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
    pub fn stored(&self, store: &impl Read, id: JobId) -> Result<Option<T>, StoreError> {
        let Some(record) = load::record(store, id)? else { return Ok(None) };
        self.describe_stored(store, &load::dates(store)?, record)
    }

    fn describe_stored(
        &self,
        store: &impl Read,
        dates: &Dates,
        record: JobRecord,
    ) -> Result<Option<T>, StoreError> {
        if !self.admits(dates, &record)
            || !self.query.admits_state(view::job_state(&record.run, None))
        {
            return Ok(None);
        }
        if !T::HAS_FIRST_REPLICA {
            return Ok(Some(T::new(dates, &record, None, None)));
        }
        let job = Job::restore(load::job(store, record)?);
        let mut first = None;
        if let Some(task) = first_task(&job) {
            let latest = load::latest_attempt(store, job.record().id, task, 0)?;
            let latest = latest.as_ref().map(|(number, record)| (*number, record));
            let facts = Facts { job: &job, position: (task, 0), live: None, latest };
            // Only a running attempt is described by the time.
            first = Some(self.first_replica(&facts, dates, Time::default(), None));
        }
        Ok(Some(T::new(dates, job.record(), None, first)))
    }

    /// Describes a live job. `latest` has the attempts that earlier looks have asked for.
    pub fn look(&self, core: &Core, now: Time, id: JobId, latest: &LatestAttempts) -> Look<T> {
        let Some(job) = core.job(id) else { return Look::Ended };
        let (dates, run) = (core.dates(), &job.record().run);
        // Only the state of a job that has room depends on its reason, which is slow to work out.
        let may_have_state =
            run.state() == JobState::Running || self.query.admits_state(view::job_state(run, None));
        if !may_have_state || !self.admits(dates, job.record()) {
            return Look::LeftOut;
        }
        let waiting = core.why_job(job, now);
        if !self.query.admits_state(view::job_state(run, waiting.as_ref())) {
            return Look::LeftOut;
        }
        let mut first = None;
        if T::HAS_FIRST_REPLICA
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
            let first = first.insert(self.first_replica(&facts, dates, now, allocation));
            if let (Some(replica), Some(allocation), true) =
                (&mut first.attempted, allocation, is_current)
            {
                let place = core.place_of(allocation);
                (replica.latest.node, replica.latest.gpus) = (Some(place.node), place.gpus);
            }
        }
        Look::Shown(T::new(dates, job.record(), waiting, first))
    }

    /// Whether the job passes all filters but that of its state.
    fn admits(&self, dates: &Dates, record: &JobRecord) -> bool {
        let JobRecord { id, name, owner, queue, labels, run, .. } = record;
        let (kind, ended_at) = (view::kind(record), run.ended.map(|ended| dates.timestamp(ended)));
        self.query.admits_facts(ListFacts { id: *id, name, kind, owner, queue, labels, ended_at })
    }

    fn first_replica(
        &self,
        facts: &Facts,
        dates: &Dates,
        now: Time,
        allocation: Option<&Allocation>,
    ) -> FirstReplica {
        let (job, (task, _)) = (facts.job, facts.position);
        let has_attempt = facts.latest.is_some() || matches!(facts.live, Some(Live::Current(_)));
        FirstReplica {
            amounts: match allocation {
                Some(allocation) => allocation.amounts().clone(),
                None => view::TaskRooms::of(job, None).take(task).each,
            },
            timeout: job.task_timeout(task).or(job.timeout()),
            folder: (self.pick_folder)(job.plan().submission.first_start_folder()),
            attempted: has_attempt.then(|| facts.describe(dates, now).into()),
        }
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
