//! What `--dependency` means, once the jobs that it names have been looked up.

use std::collections::BTreeMap;

use ganger_api::ListQuery;
use ganger_client::Client;
use ganger_spec::{JobCondition, JobId, Span};
use jiff::Timestamp;

use crate::{
    error::{Error, Result, verdict},
    job::Label,
    records::{self, LIVE_STATES, Record},
    values::{Dependencies, Dependency, Elapsed, Join, Kind},
};

/// Singletons also take turns, so one need not wait for each of a long line of them by name.
const MOST_SINGLETONS_AWAITED: usize = 16;

/// A condition on other jobs.
#[derive(Debug, Clone, PartialEq)]
pub enum Need {
    Job(JobId, JobCondition),
    All(Vec<Need>),
    Any(Vec<Need>),
    /// It holds this long after the other has begun to.
    Later(Box<Need>, Span),
}

impl Need {
    fn all(jobs: &[JobId], condition: JobCondition) -> Self {
        Self::All(jobs.iter().map(|job| Self::Job(*job, condition)).collect())
    }
}

/// What a job, or each element of an array, waits for.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    pub join: Join,
    /// The needs that are the same for every element.
    pub shared: Vec<Need>,
    /// For each `aftercorr`, the elements of the other array by their indexes.
    pub corresponding: Vec<BTreeMap<u32, JobId>>,
    /// The dependencies, as Slurm would show them.
    pub shown: Dependencies,
}

impl Needs {
    /// `own` is the job's id, if it exists already. With no client, each id is taken for a job's.
    pub async fn look_up(
        client: Option<&Client>,
        dependencies: &Dependencies,
        job_name: &str,
        own: Option<JobId>,
    ) -> Result<Self> {
        let mut needs =
            Self { join: dependencies.join, shown: dependencies.clone(), ..Self::default() };
        let Some(client) = client else {
            for dependency in &dependencies.on_jobs {
                needs.shared.push(need_of(dependency, &[dependency.job.id], None));
            }
            return Ok(needs);
        };
        let names: Vec<_> = dependencies.on_jobs.iter().map(|each| each.job.clone()).collect();
        let found = records::find(client, &names).await?;
        for dependency in &mut needs.shown.on_jobs {
            let jobs: Vec<&Record> = found.of(&dependency.job).collect();
            if jobs.is_empty() {
                let cause = format!("there is no job {}", dependency.job);
                return Err(Error::refused(verdict::DEPENDENCY, cause));
            }
            let is_array = dependency.job.indexes.is_none() && found.is_array(dependency.job.id);
            if is_array {
                dependency.job = dependency.job.as_array();
            }
            if is_array && dependency.kind == Kind::AfterCorr {
                let elements = jobs.iter().filter_map(|job| Some((job.index()?, job.id())));
                needs.corresponding.push(elements.collect());
                continue;
            }
            let starts: Option<Vec<_>> =
                jobs.iter().map(|record| record.job.started_at.or(record.job.ended_at)).collect();
            let ids: Vec<_> = jobs.iter().map(|job| job.id()).collect();
            needs.shared.push(need_of(
                dependency,
                &ids,
                starts.and_then(|all| all.into_iter().max()),
            ));
        }
        if dependencies.singleton {
            let namesakes = namesakes(client, job_name, own).await?;
            needs.shared.push(Need::all(&namesakes, JobCondition::Ended));
        }
        Ok(needs)
    }
}

/// `last_start` is when the last of the jobs started, if all have.
fn need_of(dependency: &Dependency, jobs: &[JobId], last_start: Option<Timestamp>) -> Need {
    match dependency.kind {
        Kind::AfterAny => Need::all(jobs, JobCondition::Ended),
        Kind::AfterOk | Kind::AfterCorr => Need::all(jobs, JobCondition::Succeeded),
        Kind::AfterNotOk if jobs.len() == 1 => Need::all(jobs, JobCondition::Unsuccessful),
        Kind::AfterNotOk => {
            let failures = jobs.iter().map(|job| Need::Job(*job, JobCondition::Unsuccessful));
            Need::All(vec![Need::all(jobs, JobCondition::Ended), Need::Any(failures.collect())])
        }
        Kind::After => {
            let started = Need::all(jobs, JobCondition::Dequeued);
            match dependency.delay.0.saturating_sub(Elapsed::between(last_start, None).0) {
                0 => started,
                seconds => Need::Later(started.into(), Span::secs(seconds)),
            }
        }
    }
}

/// The caller's unfinished jobs of this name that came before `own`.
async fn namesakes(client: &Client, name: &str, own: Option<JobId>) -> Result<Vec<JobId>> {
    let name = Label::cut(name);
    let query = ListQuery {
        state: Some(LIVE_STATES.into()),
        owner: Some(client.identity().await?.name),
        search: Some(name.into()),
        before: own,
        ..ListQuery::default()
    };
    let mut namesakes = Vec::new();
    let mut singletons = 0;
    for record in records::list(client, query).await?.iter().rev() {
        if record.name() != name {
            continue;
        }
        let is_singleton = record.label(Label::Dependency) == Some("singleton");
        singletons += usize::from(is_singleton);
        if !is_singleton || singletons <= MOST_SINGLETONS_AWAITED {
            namesakes.push(record.id());
        }
    }
    Ok(namesakes)
}
