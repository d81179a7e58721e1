//! What a member is told of its team: all that has changed since the version that it has seen.

use ganger_core::Job;
use ganger_spec::Name;
use ganger_task::wire::{FlagNews, MemberNews, Membership, TeamNews};
use ganger_task_env::TaskToken;

pub fn has_news(job: &Job, token: &TaskToken, seen: u64) -> bool {
    let team = job.record().run.team.as_ref().filter(|team| team.version > seen);
    team.is_some_and(|team| {
        team.turned > seen
            || job.members().iter().any(|member| member.term > seen)
            || job
                .member_of(token.attempt)
                .is_some_and(|member| flags(job, member, seen).next().is_some())
    })
}

/// The flags of the present epoch that others have set for the member `to` since the version
/// `seen`.
fn flags(job: &Job, to: u32, seen: u64) -> impl Iterator<Item = FlagNews> {
    let epoch = job.record().run.team.as_ref().map(|team| team.epoch);
    let size = job.members().len() as u32;
    (0..).zip(job.members()).flat_map(move |(from, member)| {
        let leads =
            move |link| job.team().is_some_and(|(_, team)| team.leads(link, size, from, to));
        let new = member.flags.iter().filter(move |(link, flag)| {
            flag.version > seen && Some(flag.epoch) == epoch && leads(link)
        });
        new.map(move |(link, flag)| FlagNews {
            from,
            link: link.to_string(),
            value: flag.value.clone(),
        })
    })
}

/// All that has changed for the token's attempt. A standby is no member yet, and is told nothing.
pub fn news(job: &Job, token: &TaskToken, seen: u64) -> TeamNews {
    let Some(own_id) = job.member_of(token.attempt) else { return TeamNews::default() };
    let Some(team) = &job.record().run.team else { return TeamNews::default() };
    let mut changed = Vec::new();
    for (id, member) in (0..).zip(job.members()) {
        if member.term > seen {
            let address = member.holder.as_ref().map(|holder| holder.address.clone());
            changed.push(MemberNews { id, term: member.term, address, is_done: member.is_done });
        }
    }
    TeamNews {
        version: team.version,
        epoch: team.epoch,
        is_ending: team.ending.is_some(),
        failure: team.ending.as_ref().and_then(|ending| ending.failure.clone()),
        membership: if seen == 0 { introduction(job, own_id) } else { None },
        members: changed,
        flags: flags(job, own_id, seen).collect(),
        ..TeamNews::default()
    }
}

/// What a member is told once, when it joins: its id, its links and the team's key.
fn introduction(job: &Job, id: u32) -> Option<Membership> {
    let (_, team) = job.team()?;
    let members = job.members().len() as u32;
    let record = job.record();
    let by_link = |ids: &dyn Fn(&Name) -> Vec<u32>| {
        team.links.keys().map(|link| (link.to_string(), ids(link))).collect()
    };
    Some(Membership {
        id,
        term: job.members()[id as usize].term,
        members,
        neighbours: by_link(&|link| team.neighbours(link, members, id)),
        senders: by_link(&|link| {
            (0..members).filter(|from| team.leads(link, members, *from, id)).collect()
        }),
        heartbeat_millis: team.heartbeat.map(|limit| limit.as_micros() / 1000),
        key: ganger_task_env::team_key(&job.plan().submission, record.id, record.run.number)?,
    })
}
