use approval_log::suite::{append, request};
use approval_postgres::{PostgresStore, testing::Cluster};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// The paths of a certificate for `name` and of its key.
fn issue(cluster: &Cluster, authority: &CertifiedIssuer<'_, KeyPair>, name: &str) -> [String; 2] {
    let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::new([name.to_owned()]).unwrap());
    params.distinguished_name.push(DnType::CommonName, name);
    let files = [("crt", params.signed_by(&key, authority).unwrap().pem()), ("key", key.serialize_pem())];
    files.map(|(kind, text)| cluster.write(&format!("{name}.{kind}"), &text).display().to_string())
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_sslmode_checks_what_it_promises() {
    let (cluster, ours) = (Cluster::start(), authority("ours"));
    let attempt = |host: &str, parameters: &str| {
        let url = format!("{}?hostaddr=127.0.0.1&{parameters}", cluster.url().replace("127.0.0.1", host));
        PostgresStore::connect(&url)
            .and_then(|store| append(&store, &[request("a")]))
            .map_err(|error| error.to_string())
    };
    assert!(attempt("db.test", "sslmode=require").unwrap_err().contains("does not support TLS"));

    // As an editor on Windows would save it.
    let root = cluster.write("root.pem", &format!("\u{feff}{}", ours.pem().replace('\n', "\r\n")));
    let (root, other) = (root.display(), cluster.write("other.pem", &authority("other").pem()));
    let ([certificate, key], [my_certificate, my_key]) =
        (issue(&cluster, &ours, "db.test"), issue(&cluster, &ours, "gate"));
    let rules = "hostssl postgres all 127.0.0.1/32 scram-sha-256\nhostssl template1 all 127.0.0.1/32 cert";
    cluster.configure(&format!(
        "ssl = on\nssl_cert_file = '{certificate}'\nssl_key_file = '{key}'\nssl_ca_file = '{}'\nhba_file = '{}'",
        cluster.write("clients.pem", &ours.pem()).display(),
        cluster.write("hba.conf", rules).display()
    ));
    cluster.restart();

    for (host, parameters, refusal) in [
        ("db.test", String::new(), None),
        ("db.test", "sslmode=disable".into(), Some("no encryption")),
        ("elsewhere.test", "sslmode=require&channel_binding=require".into(), None),
        ("db.test", format!("sslmode=require&sslrootcert={}", other.display()), Some("UnknownIssuer")),
        ("elsewhere.test", format!("sslmode=verify-ca&sslrootcert={root}"), None),
        ("db.test", format!("sslmode=verify-ca&sslrootcert={}", other.display()), Some("UnknownIssuer")),
        ("db.test", format!("sslmode=verify-full&sslrootcert={root}"), None),
        ("elsewhere.test", format!("sslmode=verify-full&sslrootcert={root}"), Some("not valid for name")),
        ("db.test", "sslrootcert=system".into(), Some("UnknownIssuer")),
        ("db.test", "dbname=template1".into(), Some("client certificate")),
        ("db.test", format!("dbname=template1&sslcert={my_certificate}&sslkey={my_key}"), None),
    ] {
        match (attempt(host, &parameters), refusal) {
            (Err(error), Some(refusal)) => assert!(error.contains(refusal), "{parameters}: {error}"),
            (result, _) => assert_eq!((result, refusal), (Ok(()), None), "{parameters}"),
        }
    }
}
