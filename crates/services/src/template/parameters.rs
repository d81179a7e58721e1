//! What a trigger may change of a stored job.

use ganger_spec::{ByteBudget, Command, Env, JobSpec, Shell, TooLarge, limits, validate};

use crate::parent::{Refusal, refuse};

/// The arguments and variables that a trigger gives to one run.
#[derive(Debug, Clone, Default)]
pub struct Parameters {
    pub args: Vec<String>,
    pub env: Env,
}

impl Parameters {
    /// Changes the job for one run, and checks that it is still valid.
    pub(super) fn apply_to(self, job: &mut JobSpec) -> Result<(), Refusal> {
        self.check_copies(job).or_else(|error| refuse(error.to_string()))?;
        let has_taken_args = self.args.is_empty() || self.append_args(job);
        if !has_taken_args {
            return refuse("none of its tasks can take arguments; give them as variables");
        }
        job.override_env(&self.env);
        match validate(job).first() {
            Some(problem) => refuse(problem.to_string()),
            None => Ok(()),
        }
    }

    /// Arguments reach their program as words of their own, never as part of a script. Returns
    /// whether any task took them.
    fn append_args(&self, job: &mut JobSpec) -> bool {
        let has_one_task = job.tasks.len() == 1;
        let escaped = || self.args.iter().map(|word| Command::escape(word));
        let mut is_taken = false;
        for task in job.tasks.values_mut().filter(|task| task.kubernetes.is_none()) {
            match &mut task.run {
                Command::Shell(script) => {
                    let mut words =
                        Shell::from(task.shell.as_deref().or(job.shell.as_deref())).words(script);
                    // The first word after a script is its `$0`.
                    words.push(job.name.to_string());
                    task.run = Command::verbatim(words.into_iter().chain(self.args.clone()));
                }
                Command::Argv(_) if !has_one_task => continue,
                Command::Argv(own) if own.is_empty() => task.args.extend(escaped()),
                Command::Argv(own) => own.extend(escaped()),
            }
            is_taken = true;
        }
        is_taken
    }

    /// Bounds the job's growth, since each task gets a copy of the arguments and of its shell.
    fn check_copies(&self, job: &JobSpec) -> Result<(), TooLarge> {
        let room =
            ByteBudget::new("the copies of the parameters for all tasks", limits::COPIED_BYTES);
        for task in job.tasks.values() {
            if !self.args.is_empty() && matches!(task.run, Command::Shell(_)) {
                for word in Shell::of(task, job).words("").iter().chain(&self.args) {
                    room.take_argument(word)?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use ganger_spec::{Name, TaskSpec};

    use super::*;

    #[test]
    fn arguments_are_not_copied_to_many_tasks_without_bound() {
        let task = TaskSpec { run: Command::Shell("x".into()), ..TaskSpec::default() };
        let tasks = (0..200).map(|number| (Name::resembling(&format!("t{number}")), task.clone()));
        let mut job = JobSpec::new(Name::resembling("j"), tasks.collect());
        let with = |bytes| Parameters { args: vec!["a".repeat(bytes)], env: Env::new() };
        assert!(with(100_000).apply_to(&mut job).is_err());
        assert!(with(10_000).apply_to(&mut job).is_ok());
    }

    #[test]
    fn arguments_follow_the_script_under_a_shell_whose_words_are_quoted() {
        let task = TaskSpec { run: Command::Shell("x".into()), ..TaskSpec::default() };
        let mut job = JobSpec::new(Name::resembling("j"), [(Name::resembling("t"), task)].into());
        job.shell = Some("'/my tools/sh' -l".into());
        Parameters { args: vec!["a $(B)".into()], env: Env::new() }.apply_to(&mut job).unwrap();
        assert_eq!(job.tasks[0].run.words(), ["/my tools/sh", "-l", "-c", "x", "j", "a $$(B)"]);
    }
}
