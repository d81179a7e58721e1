//! The rules for a team.

use std::collections::BTreeSet;

use super::Checker;
use crate::{Link, Name, Role, Span, TaskSpec, Team, limits};

impl Checker<'_> {
    pub(super) fn team(&mut self) {
        let job = self.job;
        let mut teams = job.tasks.iter().filter(|(_, task)| task.team.is_some());
        let Some((name, task @ TaskSpec { team: Some(team), .. })) = teams.next() else { return };
        self.task = teams.next().map(|(second, _)| second);
        self.require(self.task.is_none(), &["team"], "a job has at most one team");
        self.others_come_before(name);

        self.task = Some(name);
        self.at_most(task.replica_count(), limits::TEAM, &["team"], "members and standbys");
        for (field, is_set) in [
            ("sidecar", task.sidecar),
            ("finally", task.finally),
            ("gang", task.gang.is_some()),
            ("parallelism", task.parallelism.is_some()),
            ("allow_failure", task.allow_failure),
            ("framework", task.framework.or(job.framework).is_some()),
            ("policies", job.all_policies().next().is_some()),
            ("succeed_when", !job.succeed_when.is_empty()),
        ] {
            self.require(!is_set, &["team"], &format!("does not go with `{field}`"));
        }
        self.require(
            !task.is_swept() || team.standbys == 0,
            &["team", "standbys"],
            "a standby could not take over the parameters that `each` or `matrix` give",
        );
        let is_long_enough = team.heartbeat.is_none_or(|limit| limit >= Span::secs(1));
        self.require(is_long_enough, &["team", "heartbeat"], "must be at least 1s");
        let has_time = team.exit_timeout() > Span::ZERO;
        self.require(has_time, &["team", "exit_timeout"], "must be more than zero");
        self.at_most(team.links.len() as u64, limits::LIST as u64, &["team", "links"], "links");
        for (link, shape) in &team.links {
            if let Some(fault) = fault(team, shape, task.members()) {
                self.report(&["team", "links", link.as_str()], fault);
            }
        }
    }

    /// Checks that the team waits for every other main task. With no cycle, it does if each of
    /// those has some task that waits for it.
    fn others_come_before(&mut self, team: &Name) {
        let mains = || self.job.tasks.iter().filter(|(_, task)| task.role() == Role::Main);
        let awaited: BTreeSet<_> =
            mains().flat_map(|(_, task)| task.conditions()).map(|(name, _)| name).collect();
        self.task =
            mains().map(|(name, _)| name).find(|name| *name != team && !awaited.contains(name));
        let advice = format!(
            "the job ends with its team, so `{team}` must wait for this task, unless it is a \
             sidecar or `finally`"
        );
        self.require(self.task.is_none(), &[], &advice);
    }
}

fn fault(team: &Team, link: &Link, members: u32) -> Option<String> {
    match link {
        Link::Tree(0) => Some("a tree's fan-out is at least 1".into()),
        Link::Explicit(lists) if lists.len() > members as usize => {
            Some(format!("there are {} lists for {members} members", lists.len()))
        }
        Link::Explicit(lists) => {
            let unknown = lists.iter().flatten().find(|id| **id >= members)?;
            Some(format!("there is no member {unknown}; ids start at 0"))
        }
        Link::Reverse(other) => match team.links.get(other) {
            None => Some(format!("there is no link `{other}`")),
            Some(Link::Reverse(_)) => Some(format!("`{other}` is a reverse itself")),
            Some(_) => None,
        },
        _ => None,
    }
}
