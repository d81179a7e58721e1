//! Replacing `$(@...)`, with an engine's word on where replicas are.

use ganger_spec::{Command, Env, Name, Peer, Reference, limits};

use crate::{
    Identity,
    identity::{ADDRESS_PREFIX, PORT_PREFIX},
};

/// A job's replicas as one attempt sees them. A reference that gets `None` stays as it is written.
pub trait Network {
    /// The attempt's own address.
    fn ip(&self) -> Option<String>;
    fn host(&self, peer: &Peer) -> Option<String>;
    fn port(&self, peer: &Peer, name: &Name) -> Option<u16>;
}

#[derive(Clone, Copy)]
pub struct Resolver<'a> {
    pub identity: &'a Identity,
    pub network: &'a dyn Network,
}

impl Resolver<'_> {
    pub fn value(&self, reference: &Reference) -> Option<String> {
        let or_own = |peer: &Option<Peer>| peer.clone().unwrap_or_else(|| self.identity.peer());
        match reference {
            Reference::Ip => self.network.ip(),
            Reference::Host(peer) => self.network.host(&or_own(peer)),
            Reference::Port(peer, name) => {
                self.network.port(&or_own(peer), name).map(|port| port.to_string())
            }
            _ => self.identity.value(reference),
        }
    }

    /// For a variable's value, a URL or a file.
    pub fn text(&self, text: &str) -> String {
        Reference::replace(text, |reference| self.value(reference))
    }

    /// For one word of a list, where `$(NAME)` is replaced too.
    pub fn word(&self, word: &str, env: &Env) -> String {
        Command::expand(word, |name| {
            env.get(name).cloned().or_else(|| self.value(&name.parse().ok()?))
        })
    }

    /// `GANGER_PORT_NAME` for the attempt's own ports, and `GANGER_ADDR_TASK_NAME` for all. Each
    /// of `ports` is a task, its number of replicas, and the name of one of its ports.
    pub fn port_variables<'a>(
        &self,
        ports: impl IntoIterator<Item = (&'a Name, u32, &'a Name)>,
    ) -> Env {
        let mut env = Env::new();
        for (task, replicas, port) in ports {
            if *task == self.identity.task
                && let Some(own) = self.network.port(&self.identity.peer(), port)
            {
                env.insert(format!("{PORT_PREFIX}{}", shouted(port)), own.to_string());
            }
            let address = |index| {
                let peer = Peer { task: task.clone(), index };
                Some(format!("{}:{}", self.network.host(&peer)?, self.network.port(&peer, port)?))
            };
            let name = format!("{ADDRESS_PREFIX}{}_{}", shouted(task), shouted(port));
            let all = (0..replicas).filter_map(address).collect::<Vec<_>>().join(",");
            // A longer one would keep the program from starting.
            if name.len() + all.len() < limits::ARGUMENT_BYTES {
                env.insert(name, all);
            }
        }
        env
    }
}

fn shouted(name: &Name) -> String {
    name.as_str().replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_ascii_uppercase()
}

#[cfg(test)]
mod tests {
    use ganger_spec::JobId;

    use super::*;

    struct Flat;

    impl Network for Flat {
        fn ip(&self) -> Option<String> {
            None
        }

        fn host(&self, peer: &Peer) -> Option<String> {
            Some(identity().hostnames(peer, &[], 2).remove(0))
        }

        fn port(&self, peer: &Peer, _: &Name) -> Option<u16> {
            Some(80 + peer.index as u16)
        }
    }

    fn identity() -> Identity {
        let (task, node) = (Name::resembling("web.app"), Name::resembling("local"));
        let (job, instance, secret) = (JobId(7), None, None);
        Identity { job, task, index: 1, instance, attempt: 9, number: 3, restarts: 4, node, secret }
    }

    #[test]
    fn words_take_variables_and_references_once() {
        let resolver = Resolver { identity: &identity(), network: &Flat };
        let env = Env::from([("A".into(), "$(@job)".into())]);
        let word = "$(A) $(@index+2) $(@retries) $(@host):$(@port x/0/p) $(@ip) $$(@job)";
        assert_eq!(resolver.word(word, &env), "$(@job) 3 2 web-app-1:80 $(@ip) $(@job)");
        assert_eq!(resolver.text("$(A) $(@dollar)$(@restarts)"), "$(A) $4");
    }

    #[test]
    fn port_variables_name_all_replicas() {
        let identity = identity();
        let resolver = Resolver { identity: &identity, network: &Flat };
        let (other, port) = (Name::resembling("db"), Name::resembling("my-api"));
        let env = resolver.port_variables([(&identity.task, 2, &port), (&other, 1, &port)]);
        let lines: Vec<_> = env.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let expected = [
            "GANGER_ADDR_DB_MY_API=db-0:80",
            "GANGER_ADDR_WEB_APP_MY_API=web-app-0:80,web-app-1:81",
            "GANGER_PORT_MY_API=81",
        ];
        assert_eq!(lines, expected);
    }

    #[test]
    fn tags_differ_between_attempts() {
        let tags = (0..5000).map(|attempt| Identity { attempt, ..identity() }.tag());
        assert_eq!(tags.collect::<std::collections::BTreeSet<_>>().len(), 5000);
    }
}
