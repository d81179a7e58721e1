//! What `check` says of `$HOME` and `~` where no shell sees them.

use ganger_jobfile::{Purpose, Source};

fn warnings(text: &str) -> Vec<String> {
    let source = Source::decode(text.as_bytes(), "f").unwrap();
    source.parse(&Purpose::Check.into()).unwrap().warnings.iter().map(ToString::to_string).collect()
}

#[test]
fn the_form_that_works_is_shown() {
    for (task, field, advice) in [
        ("[ls, $HOME/a]", "t.1: `$HOME`", "`$(HOME)/a`"),
        ("{run: [x, '--in=${HOME}/a:$DATA']}", "run.1: `${HOME}`", "`--in=$(HOME)/a:$(DATA)`"),
        ("{run: [x, --in=~/a]}", "run.1: `~`", "`--in=$(HOME)/a`"),
        ("{run: [bash, a.sh, ~/a]}", "run.2: `~`", "`$(HOME)/a`"),
        ("{run: [cc, -c, $HOME/a.c]}", "run.2", "`$(HOME)/a.c`"),
        ("{run: [sh, -c, 'echo $1', sh, $HOME]}", "run.4", "`$(HOME)`"),
        ("{run: x, init: [[ls, $HOME]]}", "init.0.1", "`$(HOME)`"),
        ("{image: i, args: [$HOME]}", "args.0", "write `run` as text"),
        (
            "{run: x, env: {PATH: '$HOME/bin:$PATH'}}",
            "env.PATH",
            "`export PATH=\"$HOME/bin:$PATH\"`",
        ),
        ("{run: x, env: [A=~/a]}", "env.A: `~`", "`export A=\"$HOME/a\"`"),
        ("{run: x, workdir: $HOME/a}", "workdir", "`~/a`"),
    ] {
        let found = warnings(&format!("tasks: {{t: {task}}}"));
        let is_right =
            matches!(&found[..], [only] if only.contains(field) && only.contains(advice));
        assert!(is_right, "{task}: {found:?}");
    }
    assert_eq!(warnings("env: {A: $HOME}\ntasks: {t: x}").len(), 1);
    assert_eq!(warnings("kind: service\nrun: [serve, $PORT]").len(), 1);
}

#[test]
fn what_works_gets_no_warning() {
    for task in [
        "echo $HOME ~/a",
        "[sh, -c, 'echo $HOME']",
        "[env, A=1, /bin/bash, -o, pipefail, -ec, '~/a $HOME']",
        "[python3.12, -c, 'os.system(\"ls $HOME\")']",
        "[awk, '{print $NF}']",
        "[ssh, host, ls, $HOME]",
        "[ls, $(HOME)/a, a~, ~a, $5]",
        "{run: x, workdir: ~/a, env: {HASH: $2b$10$ABC, WORD: pa$$WORD, RANK: $(@index)}}",
    ] {
        assert_eq!(warnings(&format!("tasks: {{t: {task}}}")), [""; 0], "{task}");
    }
}
