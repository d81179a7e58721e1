//! Finding the names of a job's own pods in what its author wrote, so that they hold on the host.

use std::collections::HashMap;

use ganger_spec::{Name, Reference};

use super::Pod;
use crate::text::Text;

const LONGEST_HOST_NAME: usize = 253;

pub struct Peers<'p> {
    /// By first host name, with its `$(@index)`.
    by_host: HashMap<&'p str, &'p Pod<'p>>,
    by_task: HashMap<&'p Name, &'p Pod<'p>>,
}

impl<'p> Peers<'p> {
    pub fn among(pods: &'p [Pod<'p>]) -> Self {
        // A task that only hosts another's processes does not exist on the host.
        let reachable = pods.iter().filter(|pod| pod.is_reachable && pod.task.hosts_for.is_none());
        let named = reachable.filter_map(|pod| Some((pod.task.hostnames.first()?.as_str(), pod)));
        let by_task = pods.iter().map(|pod| (&pod.task_name, pod)).collect();
        Self { by_host: named.collect(), by_task }
    }

    /// The name, if any, under which a container of the task declares that port.
    pub(super) fn declared_port(&self, task: &Name, number: u16) -> Option<Option<&'p str>> {
        self.by_task.get(task)?.ports().find(|(_, it)| *it == number).map(|(name, _)| name)
    }

    /// Turns each word that is a peer's first host name into a reference, unless it is a step of
    /// a file's path.
    pub(super) fn link(&self, text: &Text) -> Text {
        let is_part = |c: char| c.is_alphanumeric() || matches!(c, '-' | '.' | '_');
        text.rewrite(|mut rest, linked| {
            while let Some(start) = rest.find(is_part) {
                let (before, tail) = rest.split_at(start);
                let (word, tail) = tail.split_at(tail.find(|c| !is_part(c)).unwrap_or(tail.len()));
                linked.push_str(before);
                let is_in_path = before.ends_with('/') && !before.ends_with("//");
                match self.host(word).filter(|_| !is_in_path) {
                    Some(reference) => linked.push(reference),
                    None => linked.push_str(word),
                }
                rest = tail;
            }
            linked.push_str(rest);
        })
    }

    fn host(&self, word: &str) -> Option<Reference> {
        if word.len() > LONGEST_HOST_NAME || self.by_host.is_empty() {
            return None;
        }
        if let Some(pod) = self.by_host.get(word) {
            return Some(Reference::host(&pod.task_name, 0));
        }
        word.match_indices('-').find_map(|(dash, _)| {
            let (before, rest) = word.split_at(dash + 1);
            let (digits, after) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
            let index = digits.parse().ok().filter(|index: &u32| index.to_string() == digits)?;
            let pod = self.by_host.get(format!("{before}{}{after}", Reference::INDEX).as_str())?;
            (index < pod.replicas).then(|| Reference::host(&pod.task_name, index))
        })
    }
}
