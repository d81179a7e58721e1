//! The umask and resource limits that an account has when it logs in.
//!
//! Only root can open a PAM session and look, so the two files that decide them are read here:
//! limits.conf(5) and login.defs(5). The shell's profile is not run, as it is not under cron.

use std::{collections::BTreeMap, fs, path::PathBuf};

use ganger_core::{Limit, ProcessSettings, Ulimit, Umask};
use serde::{Deserialize, de::value::StrDeserializer};

use super::limits::{RESOURCES, own_limit, parse_limits};
use crate::{Account, systemd};

const USUAL_UMASK: Umask = Umask(0o022);
/// systemd may raise these for itself, and does not pass that on.
const SYSTEMD_SOFT_LIMITS: [(Ulimit, u64); 2] = [(Ulimit::Nofile, 1024), (Ulimit::Core, 0)];

/// The lines of limits.conf that apply to one account, weakest first.
pub struct Login {
    rules: Vec<Rule>,
}

#[derive(Debug)]
struct Rule {
    scope: Scope,
    kind: Kind,
    resource: Ulimit,
    value: Option<u64>,
}

/// Whom a rule names. A narrower rule wins, wherever it stands in the files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    Everybody,
    Group,
    User,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Soft,
    Hard,
    Both,
}

impl Login {
    pub fn of(account: &Account) -> Self {
        Self::parse(&read_limits_files(), account)
    }

    /// The rules for the account that this process runs as. In a container that may be in no
    /// database, and then no rule applies.
    pub fn of_this_account() -> Self {
        match Account::current() {
            Ok(account) => Self::of(&account),
            Err(_) => Self { rules: Vec::new() },
        }
    }

    /// The umask and limits that a new login of the account has.
    pub fn settings(&self) -> ProcessSettings {
        self.applied_to(machine_defaults())
    }

    /// Lowers `settings` to the hard limits that an administrator has set for the account.
    pub fn confine(&self, settings: &mut ProcessSettings) {
        let allowed = self.applied_to(ProcessSettings { limits: BTreeMap::new(), ..*settings });
        for (resource, ceiling) in allowed.limits {
            settings.set_limit(resource, settings.limit(resource).at_most(ceiling.hard));
        }
    }

    fn applied_to(&self, mut settings: ProcessSettings) -> ProcessSettings {
        for rule in &self.rules {
            let Limit { soft, hard } = settings.limit(rule.resource);
            let limit = match rule.kind {
                Kind::Soft => Limit { soft: rule.value, hard },
                Kind::Hard => Limit { soft, hard: rule.value },
                Kind::Both => Limit { soft: rule.value, hard: rule.value },
            };
            settings.set_limit(rule.resource, limit);
        }
        for limit in settings.limits.values_mut() {
            *limit = limit.at_most(limit.hard);
        }
        settings
    }

    fn parse(text: &str, account: &Account) -> Self {
        let mut rules = Vec::new();
        for line in text.lines() {
            let words: Vec<_> = line.split('#').next().unwrap_or("").split_whitespace().collect();
            match words[..] {
                // This exempts the account from all rules.
                [domain, "-"] if scope(domain, account) > Some(Scope::Everybody) => {
                    return Self { rules: Vec::new() };
                }
                [domain, kind, item, value] => {
                    rules.extend(rule(account, domain, kind, item, value))
                }
                _ => {}
            }
        }
        rules.sort_by_key(|rule| rule.scope);
        Self { rules }
    }
}

/// Reads one line. The result is `None` if the line is for somebody else, is about no resource
/// limit, or makes no sense.
fn rule(account: &Account, domain: &str, kind: &str, item: &str, value: &str) -> Option<Rule> {
    let item = item.to_ascii_lowercase();
    let resource =
        Ulimit::deserialize(StrDeserializer::<serde::de::value::Error>::new(&item)).ok()?;
    let kind = match kind.to_ascii_lowercase().as_str() {
        "soft" => Kind::Soft,
        "hard" => Kind::Hard,
        "-" => Kind::Both,
        _ => return None,
    };
    let value = parse_value(resource, &value.to_ascii_lowercase())?;
    Some(Rule { scope: scope(domain, account)?, kind, resource, value })
}

/// Converts a value from the file's units to the kernel's. `Some(None)` is no limit, as in
/// [`Limit`].
fn parse_value(resource: Ulimit, text: &str) -> Option<Option<u64>> {
    use Ulimit::{As, Core, Cpu, Data, Fsize, Memlock, Nice, Nofile, Rss, Stack};
    let is_unlimited = matches!(text, "-1" | "unlimited" | "infinity");
    let unit = match resource {
        Nice => return Some(Some((20 - text.parse::<i64>().ok()?.clamp(-20, 19)).unsigned_abs())),
        // The kernel takes no higher limit than this.
        Nofile if is_unlimited => {
            return fs::read_to_string("/proc/sys/fs/nr_open").ok()?.trim().parse().ok().map(Some);
        }
        _ if is_unlimited => return Some(None),
        Cpu => 60,
        Fsize | Data | Stack | Core | Rss | Memlock | As => 1024,
        _ => 1,
    };
    Some(text.parse::<u64>().ok()?.checked_mul(unit))
}

/// How narrowly `domain` names the account, or `None` if it does not. Only a rule for root itself
/// applies to root.
fn scope(domain: &str, account: &Account) -> Option<Scope> {
    let (scope, applies) = match domain.strip_prefix('@') {
        None if domain == "*" => (Scope::Everybody, true),
        None if domain.contains(':') => (Scope::User, is_in_range(domain, account.uid())),
        None => (Scope::User, domain == account.name),
        Some(range) if range.starts_with(':') => {
            (Scope::Group, account.groups.iter().any(|gid| is_in_range(range, gid.as_raw())))
        }
        Some(range) if range.contains(':') => {
            (Scope::Group, is_in_range(range, account.gid.as_raw()))
        }
        Some(group) => (Scope::Group, account.is_in_group(group)),
    };
    (applies && (scope == Scope::User || account.uid() != 0)).then_some(scope)
}

/// `range` is `LOW:HIGH`, `LOW:` or `:EXACT`.
fn is_in_range(range: &str, id: u32) -> bool {
    match range.split_once(':') {
        Some(("", exact)) => exact.parse() == Ok(id),
        Some((low, high)) => {
            low.parse().is_ok_and(|low: u32| low <= id)
                && (high.is_empty() || high.parse().is_ok_and(|high: u32| id <= high))
        }
        None => false,
    }
}

fn read_limits_files() -> String {
    let mut paths = Vec::new();
    for entry in fs::read_dir("/etc/security/limits.d").into_iter().flatten().flatten() {
        if entry.path().extension() == Some("conf".as_ref()) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    paths.insert(0, PathBuf::from("/etc/security/limits.conf"));
    let texts: Vec<_> = paths.iter().filter_map(|path| fs::read_to_string(path).ok()).collect();
    texts.join("\n")
}

/// What a login has before any rule: the limits of process 1, from which all others descend.
fn machine_defaults() -> ProcessSettings {
    let umask = login_umask(&fs::read_to_string("/etc/login.defs").unwrap_or_default());
    let table = fs::read_to_string("/proc/1/limits").unwrap_or_default();
    let mut settings = parse_limits(&table, umask).unwrap_or_else(|| {
        // Process 1 is hidden from us.
        let limits = RESOURCES.iter().map(|(name, resource, _)| (*name, own_limit(*resource)));
        ProcessSettings { umask, limits: limits.collect() }
    });
    if systemd::is_booted() {
        for (resource, usual) in SYSTEMD_SOFT_LIMITS {
            let limit = settings.limit(resource);
            settings.set_limit(resource, Limit { soft: limit.at_most(Some(usual)).soft, ..limit });
        }
    }
    settings
}

fn login_umask(definitions: &str) -> Umask {
    for line in definitions.lines().rev() {
        if let ["UMASK", value, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
            && let Ok(mask) = u32::from_str_radix(value, 8)
        {
            return Umask(mask & 0o777);
        }
    }
    USUAL_UMASK
}

#[cfg(test)]
mod tests {
    use rustix::process::{Gid, Uid};

    use super::*;

    fn account(name: &str, uid: u32) -> Account {
        let gid = Gid::from_raw(uid);
        let groups = vec![gid, Gid::from_raw(77)];
        Account { name: name.into(), home: "/".into(), uid: Uid::from_raw(uid), gid, groups }
    }

    fn limit_for(account: &Account, resource: Ulimit, text: &str) -> (Option<u64>, Option<u64>) {
        let unlimited = ProcessSettings { umask: USUAL_UMASK, limits: BTreeMap::new() };
        let Limit { soft, hard } =
            Login::parse(text, account).applied_to(unlimited).limit(resource);
        (soft, hard)
    }

    #[test]
    fn the_narrowest_rule_wins_and_then_the_last() {
        let text = "ann soft nproc 10\n@:77 - nproc 20 # lab\n* - nproc 30\n@:77 hard nproc 25";
        assert_eq!(limit_for(&account("ann", 1000), Ulimit::Nproc, text), (Some(10), Some(25)));
        assert_eq!(limit_for(&account("bob", 1001), Ulimit::Nproc, text), (Some(20), Some(25)));
        assert_eq!(limit_for(&account("root", 0), Ulimit::Nproc, text), (None, None));
    }

    #[test]
    fn values_are_in_the_units_of_the_file() {
        let ann = account("ann", 1000);
        let text = "1000: hard cpu 2\n:1000 SOFT stack 16\n0:999 - core 1\n* - nice -5\n* - rss x";
        assert_eq!(limit_for(&ann, Ulimit::Cpu, text), (Some(120), Some(120)));
        assert_eq!(limit_for(&ann, Ulimit::Stack, text), (Some(16 << 10), None));
        assert_eq!(limit_for(&ann, Ulimit::Nice, text), (Some(25), Some(25)));
        assert_eq!(limit_for(&ann, Ulimit::Core, text), (None, None));
        assert_eq!(limit_for(&ann, Ulimit::Rss, text), (None, None));
        assert_eq!(limit_for(&ann, Ulimit::Cpu, "* - cpu 2\nann -"), (None, None));
    }

    #[test]
    fn only_hard_rules_confine_a_submitter() {
        let limit = |soft, hard| Limit { soft: Some(soft), hard: Some(hard) };
        let limits = [(Ulimit::Nofile, limit(900, 5000)), (Ulimit::Nproc, limit(50, 60))].into();
        let mut settings = ProcessSettings { umask: Umask(0o077), limits };
        Login::parse("* hard nofile 500\n* soft nproc 10", &account("ann", 1000))
            .confine(&mut settings);
        assert_eq!(settings.limit(Ulimit::Nofile), limit(500, 500));
        assert_eq!(settings.limit(Ulimit::Nproc), limit(50, 60));
    }

    #[test]
    fn the_umask_is_that_of_login_defs() {
        assert_eq!(login_umask("# UMASK 000\nUMASK\t\t027\n"), Umask(0o027));
        assert_eq!(login_umask(""), USUAL_UMASK);
    }
}
