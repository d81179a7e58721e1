//! What a member is told of its team: all that has changed since the version that it has seen.

use ganger_core::Job;
use ganger_spec::Name;
use ganger_task::wire::{Charter, FlagNews, SeatNews, TeamNews};
use ganger_task_env::TaskToken;

pub fn has_news(job: &Job, pass: &TaskToken, seen: u64) -> bool {
    let team = job.record().run.team.as_ref().filter(|team| team.version > seen);
    team.is_some_and(|team| {
        team.turned > seen
            || job.seats().iter().any(|seat| seat.term > seen)
            || job
                .seat_of(pass.attempt)
                .is_some_and(|member| flags(job, member, seen).next().is_some())
    })
}

fn flags(job: &Job, to: u32, seen: u64) -> impl Iterator<Item = FlagNews> {
    let (epoch, members) =
        (job.record().run.team.as_ref().map(|it| it.epoch), job.seats().len() as u32);
    (0..).zip(job.seats()).flat_map(move |(from, seat)| {
        let leads = move |link| job.team().is_some_and(|(_, it)| it.leads(link, members, from, to));
        let new = seat
            .flags
            .iter()
            .filter(move |(link, it)| it.version > seen && Some(it.epoch) == epoch && leads(link));
        new.map(move |(link, flag)| FlagNews {
            from,
            link: link.to_string(),
            value: flag.value.clone(),
        })
    })
}

/// A standby has none.
pub fn news(job: &Job, pass: &TaskToken, seen: u64) -> TeamNews {
    let Some((member, team)) = job.seat_of(pass.attempt).zip(job.record().run.team.as_ref()) else {
        return TeamNews::default();
    };
    let seats = (0..).zip(job.seats()).filter(|(_, seat)| seat.term > seen).map(|(id, seat)| {
        let address = seat.holder.as_ref().map(|holder| holder.address.clone());
        SeatNews { id, term: seat.term, address, is_done: seat.is_done }
    });
    TeamNews {
        version: team.version,
        epoch: team.epoch,
        is_ending: team.parting.is_some(),
        failure: team.parting.as_ref().and_then(|parting| parting.failure.clone()),
        charter: (seen == 0).then(|| charter(job, member)).flatten(),
        seats: seats.collect(),
        flags: flags(job, member, seen).collect(),
        ..TeamNews::default()
    }
}

fn charter(job: &Job, id: u32) -> Option<Charter> {
    let ((_, team), members, record) = (job.team()?, job.seats().len() as u32, job.record());
    let by_link = |ids: &dyn Fn(&Name) -> Vec<u32>| {
        team.links.keys().map(|link| (link.to_string(), ids(link))).collect()
    };
    Some(Charter {
        id,
        term: job.seats()[id as usize].term,
        members,
        neighbours: by_link(&|link| team.neighbours(link, members, id)),
        senders: by_link(&|link| {
            (0..members).filter(|from| team.leads(link, members, *from, id)).collect()
        }),
        heartbeat_millis: team.heartbeat.map(|limit| limit.as_micros() / 1000),
        key: ganger_task_env::team_key(&job.plan().submission, record.id, record.run.number)?,
    })
}
