//! Replacing `$(@...)`, with an engine's word on where replicas are.

use std::cell::OnceCell;

use ganger_spec::{
    ByteBudget, Bytes, Command, Env, Milli, Name, Peer, Reference, TooLarge, limits,
};

use crate::{
    Identity,
    names::{ADDRESS_PREFIX, PORT_PREFIX},
};

/// A job's replicas as one attempt sees them. A reference that gets `None` stays as it is written.
pub trait Network {
    /// The attempt's own address.
    fn ip(&self) -> Option<String>;
    fn host(&self, peer: &Peer) -> Option<String>;
    fn port(&self, peer: &Peer, name: &Name) -> Option<u16>;

    /// What to use for a name that leads to one of the job's replicas.
    fn alias(&self, name: &str) -> String {
        name.into()
    }

    /// The CPUs and the memory of the attempt's machine.
    fn machine(&self) -> Option<(Milli, Bytes)> {
        None
    }
}

/// Replaces the references in an attempt's texts. All that one resolver makes comes out of its
/// [`ByteBudget`], so no job can have it make more than its caller allows.
pub struct Resolver<'a> {
    pub identity: &'a Identity,
    pub room: ByteBudget,
    network: &'a dyn Network,
    // The job's SSH keys are kept, as they are slow to derive.
    public_key: OnceCell<Option<String>>,
    private_key: OnceCell<Option<String>>,
}

impl<'a> Resolver<'a> {
    pub fn new(identity: &'a Identity, network: &'a dyn Network, room: ByteBudget) -> Self {
        Self { identity, room, network, public_key: OnceCell::new(), private_key: OnceCell::new() }
    }

    pub fn value(&self, reference: &Reference) -> Option<String> {
        let or_own = |peer: &Option<Peer>| peer.clone().unwrap_or_else(|| self.identity.peer());
        match reference {
            Reference::Ip => self.network.ip(),
            Reference::Host(peer) => self.network.host(&or_own(peer)),
            Reference::Port(peer, name) => {
                self.network.port(&or_own(peer), name).map(|port| port.to_string())
            }
            Reference::Alias(name) => Some(self.network.alias(name)),
            Reference::MachineCpus { unit } => {
                self.network.machine().map(|(cpus, _)| cpus.0.div_ceil(unit.get()).to_string())
            }
            Reference::MachineMemory { unit } => {
                self.network.machine().map(|(_, bytes)| bytes.0.div_ceil(unit.get()).to_string())
            }
            Reference::SshKey { private } => {
                let key = if *private { &self.private_key } else { &self.public_key };
                key.get_or_init(|| self.identity.value(reference)).clone()
            }
            _ => self.identity.value(reference),
        }
    }

    /// Replaces the references in a URL or a file.
    pub fn text(&self, text: &str) -> Result<String, TooLarge> {
        let replaced = self.replace(text, self.room.left()).ok_or_else(|| self.room.exceeded())?;
        self.room.take(replaced.len())?;
        Ok(replaced)
    }

    /// Replaces the references in the value of the variable `name`.
    pub fn variable(&self, name: &str, value: &str) -> Result<String, TooLarge> {
        let replaced = self.replace(value, limits::ARGUMENT_BYTES);
        let replaced = replaced.ok_or_else(|| TooLarge::Variable { name: name.into() })?;
        self.room.take_variable(name, &replaced)?;
        Ok(replaced)
    }

    /// Replaces the references in the words of a command, and `$(NAME)` too.
    pub fn words(&self, words: &[String], env: &Env) -> Result<Vec<String>, TooLarge> {
        Command::expand(words, &self.room, |name| {
            env.get(name).cloned().or_else(|| self.value(&name.parse().ok()?))
        })
    }

    fn replace(&self, text: &str, limit: usize) -> Option<String> {
        Reference::replace_within(text, limit, |reference| self.value(reference))
    }

    /// `GANGER_PORT_NAME` for the attempt's own ports, and `GANGER_ADDR_TASK_NAME` for all. Each
    /// of `ports` is a task, its number of replicas, and the name of one of its ports.
    pub fn port_variables<'p>(
        &self,
        ports: impl IntoIterator<Item = (&'p Name, u32, &'p Name)>,
    ) -> Env {
        let mut env = Env::new();
        for (task, replicas, port) in ports {
            if *task == self.identity.task
                && let Some(own) = self.network.port(&self.identity.peer(), port)
            {
                env.insert(format!("{PORT_PREFIX}{}", upper_snake_case(port)), own.to_string());
            }
            let address = |index| {
                let peer = Peer { task: task.clone(), index };
                Some(format!("{}:{}", self.network.host(&peer)?, self.network.port(&peer, port)?))
            };
            let name =
                format!("{ADDRESS_PREFIX}{}_{}", upper_snake_case(task), upper_snake_case(port));
            let all = (0..replicas).filter_map(address).collect::<Vec<_>>().join(",");
            // A longer variable would keep the program from starting.
            if name.len() + "=".len() + all.len() <= limits::ARGUMENT_BYTES {
                env.insert(name, all);
            }
        }
        env
    }
}

fn upper_snake_case(name: &Name) -> String {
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
        Identity {
            job: JobId(7),
            task: Name::resembling("web.app"),
            index: 1,
            instance: None,
            attempt: 9,
            number: 3,
            restarts: 4,
            node: Name::resembling("local"),
            secret: None,
        }
    }

    #[test]
    fn words_take_variables_and_references_once() {
        let identity = identity();
        let resolver = Resolver::new(&identity, &Flat, ByteBudget::for_exec());
        let env = Env::from([("A".into(), "$(@job)".into())]);
        let word = "$(A) $(@index+2) $(@retries) $(@host):$(@port x/0/p) $(@ip) $$(@job)";
        let words = resolver.words(&[word.into()], &env).unwrap();
        assert_eq!(words, ["$(@job) 3 2 web-app-1:80 $(@ip) $(@job)"]);
        assert_eq!(resolver.text("$(A) $(@dollar)$(@restarts)").unwrap(), "$(A) $4");
    }

    #[test]
    fn references_cannot_make_more_than_there_is_room_for() {
        let identity = Identity { secret: Some([7; 32]), ..identity() };
        let resolver = Resolver::new(&identity, &Flat, ByteBudget::new("the files", 1 << 20));
        let keys = "$(@ssh private)".repeat(2000);
        assert_eq!(resolver.variable("K", &keys), Err(TooLarge::Variable { name: "K".into() }));
        assert!(resolver.text(&keys).is_ok());
        let error = resolver.text(&keys).unwrap_err();
        assert_eq!(error.to_string(), "the files expand to more than 1048576 bytes");
    }

    #[test]
    fn port_variables_name_all_replicas() {
        let identity = identity();
        let resolver = Resolver::new(&identity, &Flat, ByteBudget::for_exec());
        let other = Name::resembling("db");
        let port = Name::resembling("my-api");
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
