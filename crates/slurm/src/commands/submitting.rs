//! Handing a job in, as `sbatch`, `srun` and `salloc` all do.

use ganger_api::{ErrorKind, Job, ListQuery};
use ganger_client::Client;
use ganger_spec::JobId;
use jiff::Timestamp;

use super::Invocation;
use crate::{
    allocation::is_about_resources,
    error::{Error, Result},
    options::Request,
    print, records,
    submit::{Draft, Needs, Site, Translation},
    values::{TimeLimit, format_date, hosts},
};

const TIME_LIMIT: &str = "Requested time limit is invalid (missing or exceeds some limit)";
const POLICY: &str =
    "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)";

/// Submits the job, or each element of the array. `None` if that was only to be tried.
pub async fn submit(
    call: &Invocation<'_>,
    client: &Client,
    mut draft: Draft<'_>,
) -> Result<Option<Vec<Job>>> {
    let request = draft.request;
    let site = Site::ask(client, request.partition.is_some()).await?;
    draft.needs = Needs::look_up(Some(client), &request.dependencies, &draft.name, None).await?;
    let translation = draft.translate(&site)?;
    if !request.is_quiet {
        for note in &translation.notes {
            call.say(format_args!("note: {note}"));
        }
    }
    if request.is_test {
        return match try_out(call, client, &site, request, &translation).await {
            Err(Error::Refused { verdict, cause }) => {
                call.say(format_args!("note: {cause}"));
                Err(Error::plain(format!("allocation failure: {verdict}")))
            }
            outcome => outcome.map(|()| None),
        };
    }
    site.check_fit(&translation.layout, &translation.resources)?;

    let mut submit = call.frontend.request(client, translation.jobs)?;
    // What the job will not get is not stored either.
    submit.env.retain(|name, _| request.export.passes(name) || is_about_resources(name));
    submit.env.extend(translation.shared);
    match client.submit(&submit.into()).await {
        Ok(mut jobs) => Ok(Some(jobs.split_off(translation.gates))),
        Err(error)
            if error.is(ErrorKind::Invalid)
                || error.is(ErrorKind::Conflict)
                || error.is(ErrorKind::Forbidden) =>
        {
            let cause = error.to_string();
            Err(Error::refused(
                if cause.contains("max_timeout") { TIME_LIMIT } else { POLICY },
                cause,
            ))
        }
        Err(error) => Err(error.into()),
    }
}

/// Says when the job would start, for `--test-only`.
async fn try_out(
    call: &Invocation<'_>,
    client: &Client,
    site: &Site,
    request: &Request,
    translation: &Translation,
) -> Result<()> {
    site.check_fit(&translation.layout, &translation.resources)?;
    let job = &translation.jobs[translation.gates];
    if let Some(problem) = ganger_spec::validate(job).first() {
        return Err(Error::refused(POLICY, problem));
    }
    let queues = client.queues().await?;
    let mut next = Some(job.queue());
    while let Some(queue) = queues.iter().find(|queue| Some(&queue.name) == next.as_ref()) {
        if queue.closed {
            return Err(Error::refused(POLICY, format!("the queue {} is closed", queue.name)));
        }
        if let Some(most) = queue.spec.max_timeout
            && request.time_limit.and_then(TimeLimit::timeout) > Some(most)
        {
            return Err(Error::refused(
                TIME_LIMIT,
                format!("the queue {} allows {most}", queue.name),
            ));
        }
        next = queue.spec.parent.clone();
    }

    let newest = client.jobs(&ListQuery { limit: Some(1), ..ListQuery::default() }).await?;
    let id = JobId(newest.first().map_or(0, |job| job.id.0) + 1);
    let start = first_room(client, site, translation)
        .await?
        .map(|time| time.max(request.begin.unwrap_or(time)));
    print::note(format_args!(
        "{}: Job {id} to start at {} using {} processors on nodes {} in partition {}",
        call.name,
        start.map_or("Unknown".into(), format_date),
        translation.layout.total().cpus,
        hosts::this_host(),
        job.queue(),
    ));
    Ok(())
}

/// When the jobs that run now will have left enough room, going by their limits.
async fn first_room(
    client: &Client,
    site: &Site,
    translation: &Translation,
) -> Result<Option<Timestamp>> {
    let query = ListQuery { state: Some("running,finishing".into()), ..ListQuery::default() };
    let mut running = records::list(client, query).await?;
    running.retain(|record| record.started().is_some());
    // The job starts once the last that is in its way has ended, so the latest to end go first.
    running
        .sort_by_key(|record| std::cmp::Reverse(record.end_or_limit().unwrap_or(Timestamp::MAX)));
    let mut taken = translation.resources.clone();
    for record in running {
        taken = taken.plus(&record.resources(), 1);
        if site.check_fit(&translation.layout, &taken).is_err() {
            return Ok(record.end_or_limit());
        }
    }
    Ok(Some(Timestamp::now()))
}
