//! Finding the names of a job's own pods in what its author wrote, so that they hold on the host.

use ganger_spec::Reference;

use crate::{pod::Peers, text::Text};

/// Options and variables whose names end so take a host.
const HOST_SETTINGS: [&str; 7] =
    ["addr", "address", "endpoint", "host", "hostname", "hosts", "server"];
/// Programs that take a host somewhere among their arguments.
const NETWORK_TOOLS: [&str; 10] =
    ["curl", "mysql", "nc", "nslookup", "pg_isready", "ping", "psql", "redis-cli", "ssh", "wget"];

/// A smaller number after a colon is more likely a tag or a count.
const LOWEST_USUAL_PORT: u16 = 21;

/// Goes through the texts of one value or one command, and turns the names of peers into
/// references. It remembers the words before, which tell whether a short name is meant as a host.
pub(super) struct Linker<'p> {
    peers: &'p Peers<'p>,
    follows_host_setting: bool,
    follows_network_tool: bool,
    follows_other_option: bool,
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '-' | '.' | '_')
}

impl<'p> Linker<'p> {
    pub fn new(peers: &'p Peers<'p>) -> Self {
        Self {
            peers,
            follows_host_setting: false,
            follows_network_tool: false,
            follows_other_option: false,
        }
    }

    /// A linker for the value of that variable.
    pub fn for_variable(peers: &'p Peers<'p>, name: &str) -> Self {
        let mut linker = Self::new(peers);
        linker.advance(name);
        linker
    }

    /// Turns each word that is a name of a pod or a Service into a reference, unless it is a
    /// segment of a file's path.
    pub fn link(&mut self, text: &Text) -> Text {
        if self.peers.is_empty() {
            return text.clone();
        }
        text.with_whole_names(is_in_name).rewrite(|mut rest, linked| {
            while let Some(start) = rest.find(is_in_name) {
                let (before, tail) = rest.split_at(start);
                let (word, tail) =
                    tail.split_at(tail.find(|c| !is_in_name(c)).unwrap_or(tail.len()));
                linked.push_str(before);
                if before.contains([';', '|', '&', '\n']) {
                    self.follows_host_setting = false;
                    self.follows_network_tool = false;
                }
                rest = self.link_word(before, word, tail, linked);
                self.advance(word);
            }
            linked.push_str(rest);
        })
    }

    /// Notes what a word says about the next one.
    fn advance(&mut self, word: &str) {
        let word = word.to_lowercase();
        self.follows_host_setting = HOST_SETTINGS.iter().any(|ending| word.ends_with(ending));
        self.follows_network_tool |= NETWORK_TOOLS.contains(&word.as_str());
        // What follows these names a file, a user or a database.
        self.follows_other_option = matches!(&*word, "-o" | "--output" | "-u" | "-d" | "-l");
    }

    /// Writes the word, and returns what is left of `tail`.
    fn link_word<'t>(&self, before: &str, word: &str, tail: &'t str, linked: &mut Text) -> &'t str {
        // A resolver does not look for a name with a last dot among host entries.
        let name = word.strip_suffix('.').filter(|name| name.ends_with(".local")).unwrap_or(word);
        let service = self.peers.service(name);
        let is_in_path = before.ends_with('/') && !before.ends_with("//");
        let is_host = match service {
            Some(_) if name.contains('.') => true,
            Some(route) => !route.service.is_named_after_job && self.expects_host(before, tail),
            None => self.peers.replica(name).is_some(),
        };
        if is_in_path || !is_host {
            linked.push_str(word);
            return tail;
        }
        linked.push(Reference::Alias(name.into()));

        let (port, rest) = match leading_port(tail) {
            Some(found) => found,
            None if before.ends_with("://") && !tail.starts_with(':') => (80, tail),
            None => return tail,
        };
        let mut ports = service.into_iter().flat_map(|service| &service.ports);
        match ports.find(|(own, target)| own.number == port && *target != port) {
            Some((_, target)) => {
                linked.push_str(&format!(":{target}"));
                rest
            }
            None => tail,
        }
    }

    /// A Service's short name may be any word, such as `master`, so its place must show what it is.
    fn expects_host(&self, before: &str, tail: &str) -> bool {
        let has_port = match tail.strip_prefix(":$") {
            Some(variable) => {
                let name = variable.trim_start_matches('{').split(|c| !is_in_name(c)).next();
                name.is_some_and(|name| name.to_lowercase().ends_with("port"))
            }
            None => leading_port(tail).is_some_and(|(port, _)| port >= LOWEST_USUAL_PORT),
        };
        let is_value = !self.follows_other_option && before.chars().all(|c| "=: \"'".contains(c));
        before.ends_with("://")
            || before == "@"
            || has_port
            || (is_value && (self.follows_host_setting || self.follows_network_tool))
    }
}

/// The `:PORT` that the text starts with, and what follows it.
fn leading_port(text: &str) -> Option<(u16, &str)> {
    let text = text.strip_prefix(':')?;
    let (digits, rest) = text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()));
    Some((digits.parse().ok()?, rest))
}
