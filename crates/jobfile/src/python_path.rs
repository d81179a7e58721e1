//! A warning about a script that would drop the module by which JAX and XGBoost find their group.

use smol_str::SmolStr;

use crate::{rejection::Faults, tree::Node};

pub fn warn(job: &Node, warnings: &mut Faults) {
    for task in job.entry("tasks").map_or(&[][..], |tasks| tasks.node.entries()) {
        let framework = task.node.entry("framework").or_else(|| job.entry("framework"));
        let has_module = matches!(framework.and_then(|it| it.node.text()), Some("jax" | "xgboost"));
        let run = task.node.entry("run").map_or(&task.node, |run| &run.node);
        if has_module && run.text().is_some_and(replaces_search_path) {
            let path: [SmolStr; 3] = ["tasks".into(), task.key.clone(), "run".into()];
            let message = "with PYTHONPATH replaced, each rank would train alone; \
                           write `PYTHONPATH=FOLDER:$PYTHONPATH`";
            warnings.add(run.at, &path, message);
        }
    }
}

fn replaces_search_path(script: &str) -> bool {
    let mut values = script.split("PYTHONPATH=").skip(1);
    values.any(|rest| !rest.lines().next().unwrap_or_default().contains("PYTHONPATH"))
}
