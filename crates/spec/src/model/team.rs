//! A team: the replicas of one task, as members that go through epochs together.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::is_default;
use crate::{Name, Span};

/// The replicas of one task, as members that go through epochs together and exchange messages along
/// links.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Team {
    /// Links by name. Each gives every member a list of neighbours.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub links: BTreeMap<Name, Link>,
    /// Further replicas, which wait to take over the id of a member that fails.
    #[serde(default, skip_serializing_if = "is_default")]
    pub standbys: u32,
    /// A member that is silent for this long is killed, and so replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heartbeat: Option<Span>,
    /// The time for all exit steps, from the moment that a member ends the job. The default is 10m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_timeout: Option<Span>,
}

/// Which members are neighbours of which. A link leads one way.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    /// To a member's children, with this fan-out. Member 0 is the root.
    Tree(u32),
    /// To every other member.
    Full,
    /// From member 0 to every other.
    Star,
    /// To the next member, and from the last to member 0.
    Ring,
    /// The neighbours of member 0, of member 1, and so on.
    Explicit(Vec<Vec<u32>>),
    /// Another link, the other way.
    Reverse(Name),
}

impl Team {
    pub fn exit_timeout(&self) -> Span {
        self.exit_timeout.unwrap_or(Span::secs(600))
    }

    /// Whether the link makes `to` a neighbour of `from`, among so many members.
    pub fn leads(&self, link: &Name, members: u32, from: u32, to: u32) -> bool {
        match self.links.get(link) {
            Some(Link::Tree(fan_out)) => to > 0 && (to - 1).checked_div(*fan_out) == Some(from),
            Some(Link::Full) => from != to,
            Some(Link::Star) => from == 0 && to != 0,
            Some(Link::Ring) => (from + 1) % members == to,
            Some(Link::Explicit(lists)) => {
                lists.get(from as usize).is_some_and(|list| list.contains(&to))
            }
            Some(Link::Reverse(other)) => self.leads(other, members, to, from),
            None => false,
        }
    }

    pub fn neighbours(&self, link: &Name, members: u32, of: u32) -> Vec<u32> {
        (0..members).filter(|to| self.leads(link, members, of, *to)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shape_gives_its_neighbours() {
        let team: Team = serde_json::from_str(
            r#"{"links": {"down": {"tree": 2}, "up": {"reverse": "down"}, "all": "full",
                "spokes": "star", "next": "ring", "odd": {"explicit": [[3], [], [0, 1]]}}}"#,
        )
        .unwrap();
        let all = |link| {
            let of = |member| team.neighbours(&Name::resembling(link), 4, member);
            format!("{:?}", [0, 1, 2, 3].map(of))
        };
        assert_eq!(all("down"), "[[1, 2], [3], [], []]");
        assert_eq!(all("up"), "[[], [0], [0], [1]]");
        assert_eq!(all("all"), "[[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]]");
        assert_eq!(all("spokes"), "[[1, 2, 3], [], [], []]");
        assert_eq!(all("next"), "[[1], [2], [3], [0]]");
        assert_eq!(all("odd"), "[[3], [], [0, 1], []]");
    }
}
