//! The suite that every engine must pass.

use ganger_conformance::{Harness, cases, each_case};
use ganger_kube::{Cluster, KubernetesEngine, Options};

use super::rig::{Namespace, kubeconfig};

macro_rules! define_tests {
    ($($case:ident,)*) => {$(
        #[test]
        #[ignore = "needs Kubernetes"]
        fn $case() {
            run(cases::$case);
        }
    )*};
}

each_case!(define_tests);

fn run(case: fn(&mut Harness)) {
    let namespace = Namespace::shared();
    let options = Options {
        kubeconfig: Some(kubeconfig().into()),
        namespace: Some(namespace.name.clone()),
        default_image: Some("busybox".into()),
        ..Options::default()
    };
    let cluster = Cluster::find(options).unwrap().into();
    case(&mut Harness::new(KubernetesEngine { cluster }));
    namespace.assert_is_empty();
}
