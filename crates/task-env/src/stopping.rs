//! Who gets the stop signal. A keeper follows the rule on the host, and a script in an image.

use ganger_engine::Stop;
use ganger_spec::{
    StopScope,
    shell::{SHELLS, is_posix_shell, is_shell},
};

/// Parts of a command line, with a space after each word, that show it to be `torchrun`. That would
/// signal each rank's whole process group, data loaders included, and kill it after 30s. So it
/// is treated as a shell is: its ranks are signalled, and it is suspended until they have gone.
pub const LAUNCHERS: [&str; 3] =
    ["/torchrun ", " -m torch.distributed.run ", " -m torch.distributed.launch "];

const SUPERVISOR: &str = include_str!("supervise.sh");

/// Runs the supervisor, under bash if there is one. As `--posix`, bash reads none of the image's
/// start-up files.
const START: &str =
    r#"command -v bash >/dev/null && exec bash --posix -c "$0" ganger "$@"; eval "$0""#;

/// Whether [`supervised`] has put the supervisor in front of a container's command. Only what
/// comes before the first `$` is compared, since a pod's command has its dollars doubled.
pub fn is_supervised(command: &[String]) -> bool {
    let opening = START.split('$').next().unwrap_or(START);
    matches!(command, [_, option, start, ..] if option == "-c" && start.starts_with(opening))
}

/// The words that run `command` as a container's main process. If it is a shell or a script, they
/// put a supervisor in front, through which `stop` reaches the program that the shell waits for.
/// Any other command is left alone, since its image may have no shell.
pub fn supervised(command: Vec<String>, stop: Stop) -> Vec<String> {
    let Some(program) = command.first().filter(|word| is_shell(word) || word.ends_with(".sh"))
    else {
        return command;
    };
    let passed_through = match stop.scope {
        StopScope::Main => SHELLS.join("|"),
        StopScope::Tree => "*".into(),
    };
    let lines = SUPERVISOR.lines().map(str::trim);
    let lines: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let script = lines
        .join("\n")
        .replace("@SIGNAL@", stop.signal.short_name())
        .replace("@SHELLS@", &passed_through)
        .replace("@LAUNCHERS@", &LAUNCHERS.map(|part| format!("*'{part}'*")).join("|"));

    let shell = if is_posix_shell(program) { program } else { "sh" };
    [shell, "-c", START, &script].map(String::from).into_iter().chain(command).collect()
}
