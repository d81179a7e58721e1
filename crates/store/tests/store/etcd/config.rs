//! URLs and settings.

use ganger_store::{ConfigError, Election, EtcdConfig, EtcdReader, Login};

#[test]
fn urls_get_their_defaults() {
    for (url, full) in [
        ("etcd://one", "etcd://one:2379/ganger"),
        (
            "etcds://a.b:1,10.0.0.2,[::1],[::2]:9/x/y/",
            "etcds://a.b:1,10.0.0.2:2379,[::1]:2379,[::2]:9/x/y",
        ),
    ] {
        assert_eq!(url.parse::<EtcdConfig>().unwrap().to_string(), full);
    }
}

#[test]
fn bad_urls_are_refused() {
    for (url, error) in [
        ("http://one", ConfigError::Scheme),
        ("etcd://", ConfigError::Member(1)),
        ("etcd://one,two:http", ConfigError::Member(2)),
        ("etcd://one:65536", ConfigError::Member(1)),
        ("etcd://::1", ConfigError::Member(1)),
        ("etcd://me:se/cret@one", ConfigError::Login),
        ("etcd://one/a?password=secret", ConfigError::Prefix),
    ] {
        assert_eq!(url.parse::<EtcdConfig>().err(), Some(error), "{url}");
    }
}

#[test]
fn a_password_is_never_shown() {
    let mut config: EtcdConfig = "etcd://one".parse().unwrap();
    config.login = Some(Login { user: "me".into(), password: "sesame".into() });
    let reader = EtcdReader::new(&config);
    let election = Election::new(&config, "id");
    let shown = format!("{config} {config:?} {reader:?} {election:?}");
    assert!(shown.contains("\"me\"") && !shown.contains("sesame"), "{shown}");
}

#[test]
fn a_bad_ca_file_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (url, path, complaint) in [
        ("etcd://one", file.path().to_owned(), "certificates need etcds://"),
        ("etcds://one", file.path().to_owned(), "holds no certificate"),
        ("etcds://one", file.path().with_extension("absent"), ".absent: No such file"),
    ] {
        let mut config: EtcdConfig = url.parse().unwrap();
        config.ca_file = Some(path);
        let error = EtcdReader::new(&config).unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}
