//! Whether systemd will end a background server when its user logs out.

use std::{collections::BTreeMap, env, fs, path::Path};

/// Where logind's settings are, weakest first.
const SETTINGS_FOLDERS: [&str; 3] = ["/usr/lib/systemd", "/run/systemd", "/etc/systemd"];

/// A warning, if a server started from this process is at risk.
pub fn danger() -> Option<&'static str> {
    let cgroups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let user = env::var("USER").or_else(|_| env::var("LOGNAME")).ok()?;
    let inside = |prefix, suffix| {
        cgroups.split(['/', '\n']).any(|unit| unit.starts_with(prefix) && unit.ends_with(suffix))
    };
    if inside("session-", ".scope") {
        kills_sessions_of(&user, &logind_settings()).then_some(
            "the server and its jobs will be killed when you log out (KillUserProcesses=yes); to \
             keep them, stop it, then run `loginctl enable-linger` and `systemd-run --user ganger \
             serve`",
        )
    } else {
        let lingers = || Path::new("/var/lib/systemd/linger").join(&user).exists();
        (inside("user@", ".service") && !lingers()).then_some(
            "the server and its jobs will be stopped when your last session ends; to keep them, \
             run `loginctl enable-linger`",
        )
    }
}

/// The main file and its drop-ins, in the order in which later lines win.
fn logind_settings() -> String {
    let mut main = None;
    let mut drop_ins = BTreeMap::new();
    for folder in SETTINGS_FOLDERS.map(Path::new) {
        main = Some(folder.join("logind.conf")).filter(|path| path.exists()).or(main);
        let entries = fs::read_dir(folder.join("logind.conf.d")).into_iter().flatten().flatten();
        drop_ins.extend(entries.map(|entry| (entry.file_name(), entry.path())));
    }
    let files = main.into_iter().chain(drop_ins.into_values());
    let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "conf"));
    files.filter_map(|path| fs::read_to_string(path).ok()).collect::<Vec<_>>().join("\n")
}

fn kills_sessions_of(user: &str, settings: &str) -> bool {
    let setting = |wanted: &str| {
        let mut pairs = settings.lines().rev().filter_map(|line| line.split_once('='));
        pairs.find(|(name, _)| name.trim() == wanted).map(|(_, value)| value.trim())
    };
    let lists_user = |list: &str| list.split_whitespace().any(|name| name == user);
    if lists_user(setting("KillExcludeUsers").unwrap_or("root")) {
        return false;
    }
    match setting("KillOnlyUsers") {
        None | Some("") => {
            matches!(setting("KillUserProcesses"), Some("yes" | "true" | "on" | "1"))
        }
        Some(list) => lists_user(list),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_setting_wins_and_exemptions_hold() {
        for (user, settings, killed) in [
            ("ann", "#KillUserProcesses=yes", false),
            ("ann", "KillUserProcesses=no\nKillUserProcesses = yes", true),
            ("root", "KillUserProcesses=yes", false),
            ("ann", "KillUserProcesses=yes\nKillExcludeUsers=bob ann", false),
            ("ann", "KillUserProcesses=yes\nKillOnlyUsers=bob", false),
        ] {
            assert_eq!(kills_sessions_of(user, settings), killed, "{user}: {settings}");
        }
    }
}
