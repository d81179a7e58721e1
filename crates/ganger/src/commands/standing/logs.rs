//! A service's output, which is that of its instances' jobs.

use std::cell::RefCell;

use futures_util::{StreamExt, stream::FuturesUnordered};
use ganger_api::{Chunk, ErrorKind, LogsQuery, Output, Parent, ParentWaitQuery, Service};
use ganger_spec::JobId;

use crate::{
    client::{Client, Logs},
    error::{Exit, Result},
    view::{Format, Layout, LineWriter, out},
};

/// The instances, and the last that failed at each index, oldest first.
fn jobs(service: &Service, only: Option<u32>) -> Vec<(JobId, u32)> {
    let failed = service.failures.iter().map(|it| (it.job, it.index));
    let all = failed.chain(service.instances.iter().map(|it| (it.job, it.index)));
    let mut jobs: Vec<_> =
        all.filter(|(_, index)| only.is_none_or(|only| only == *index)).collect();
    jobs.sort();
    jobs.dedup();
    jobs
}

pub async fn logs(
    client: &Client,
    standing: Parent,
    only: Option<u32>,
    follows: bool,
    format: Format,
) -> Result<Exit> {
    let is_alone = only.is_some() || standing.job.replicas.total == 1;
    let layout = if is_alone { Layout::WholeLines } else { Layout::Prefixed { job: None } };
    let writer = RefCell::new(LineWriter::new(layout, out::write));
    let copy = async |(job, index): (JobId, u32)| {
        let mut logs = Logs::new(
            client,
            job,
            LogsQuery { all: Some(true), follow: Some(follows), ..<_>::default() },
        );
        loop {
            match logs.next().await {
                Ok(Output::Begin { .. }) => {}
                Ok(Output::Chunk(chunk)) if format == Format::Json => {
                    out::json(&Chunk { index, ..chunk })?
                }
                // Two instances of one index must not share a line, so the job stands for the attempt.
                Ok(Output::Chunk(chunk)) => writer.borrow_mut().write(Chunk {
                    index,
                    replicas: 0,
                    attempt: job.0 as u32,
                    ..chunk
                })?,
                Err(error) if !error.is(ErrorKind::NotFound) => return Err(error),
                Ok(Output::End {}) | Err(_) => return Ok(()),
            }
        }
    };
    let (id, mut latest, mut seen) = (standing.job.id, standing.service, JobId(0));
    let mut open = FuturesUnordered::new();
    while let Some(service) = latest.take() {
        for job in jobs(&service, only).into_iter().filter(|(job, _)| *job > seen) {
            if follows { open.push(copy(job)) } else { copy(job).await? }
        }
        seen = jobs(&service, None).last().map_or(seen, |(job, _)| seen.max(*job));
        let query = ParentWaitQuery { newer_than: Some(seen), ..<_>::default() };
        let mut newer = std::pin::pin!(client.await_standing(id, &query));
        latest = loop {
            tokio::select! {
                newer = &mut newer, if follows => break newer?.and_then(|it| it.service),
                Some(copied) = open.next() => copied?,
                else => break None,
            }
        };
    }
    while open.next().await.transpose()?.is_some() {}
    drop(open);
    writer.into_inner().finish().map(|()| Exit::SUCCESS)
}
