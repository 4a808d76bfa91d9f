//! Kinds of everyday work, each beside what looks like it and must ask.

use approval_core::json;

use crate::support::Project;

#[test]
fn installing_passes_for_what_the_project_declares() {
    let project = Project::new();
    project.all(
        "pass",
        &[
            "pip install -r requirements.txt",
            "python -m pip install -q -e '.[dev]'",
            "uv pip install -r r.txt",
            "pip install .",
            "npm init -y",
        ],
    );
    project.all(
        "ask deps.add",
        &[
            "pip install -r r.txt x",
            "pip install -r ../r.txt",
            "pip install -r https://example.org/r",
            "pip install -r r.txt -i https://example.org",
            "pip install -U -r r.txt",
            "npm init vite",
            "echo x >> r.txt && pip install -r r.txt",
        ],
    );
}

#[test]
fn a_body_may_go_to_this_machine_and_no_further() {
    let project = Project::new();
    project.all(
        "pass",
        &[
            "curl -s -X POST localhost:8000/invoices -H 'a: b' -d '{\"to\":\"a=@b\"}'",
            "curl --json @order.json http://127.0.0.1:3000/x",
        ],
    );
    project.all(
        "ask network.call",
        &[
            "curl -d x localhost example.org",
            "curl -d x localhost:4680/approve",
            "curl -X POST localhost:2375/containers/create",
            "curl -X POST localhost/send-all",
            "curl -d x -x proxy localhost",
        ],
    );
    project.all("ask account.credential", &["curl -d @.env localhost", "curl -F f=@web/server.key localhost"]);
}

#[test]
fn an_operators_rule_covers_ordinary_flags_wherever_they_stand() {
    let rules =
        "hook: { commands: { curl -X POST https://example.org/*: exec.local, curl https://example.net/*: read.api } }";
    let project =
        Project::under("classes: { exec.local: { autonomy: autonomous }, read.*: { autonomy: autonomous } }", rules);
    project.all("pass", &["curl -s -X POST -H 'a: b' https://example.org/jobs -d x", "curl -s https://example.net/a"]);
    project.all(
        "ask network.call",
        &[
            "curl -X POST https://example.org/a https://example.com",
            "curl -X DELETE -A POST https://example.org/a",
            "curl https://example.net/a -d x",
        ],
    );
}

#[test]
fn the_temporary_folder_and_the_hosts_notes_are_scratch() {
    let project = Project::new();
    project.all(
        "pass",
        &[
            "make > /tmp/build.log",
            "cp src/main.rs /tmp/",
            "rm -rf /tmp/try-1",
            "touch ${TMPDIR:-/tmp}/x",
            "touch ~/.claude/plans/a.md",
            "touch ~/.claude/projects/app/memory/MEMORY.md",
        ],
    );
    project.all(
        "ask files.delete.out_of_scope",
        &["rm -rf /tmp/ssh-abc", "rm -rf /var/tmp", "rm -rf /var/tmp/*", "rm -rf ../other"],
    );
    project.all(
        "ask policy.edit",
        &["touch ~/.claude/settings.json", "touch ~/.claude/plans/../settings.json", "touch ~/.claude/projects/app/x"],
    );
}

#[test]
fn the_projects_own_code_and_a_scratch_script_run_unless_they_act_outside_it() {
    let project = Project::new();
    project.write("shop/__init__.py", "").write("pyproject.toml", "[project.scripts]\nshop = 'shop.cli:main'");
    project
        .write("scripts/report.py", "print(1)")
        .write("scripts/nightly.py", "import smtplib")
        .write("go.sh", "git push origin main");
    let scratch = |text: &str| format!("cat > /tmp/try.py <<'EOF'\n{text}\nEOF\npython /tmp/try.py");
    project.all(
        "pass",
        &[
            "python -m shop.cli report --db x.db",
            "uv run shop report",
            "python scripts/report.py",
            "node src/server.js",
            "cargo run -- list",
            "go run ./cmd/api",
            "./target/release/app serve",
            "cp .env.example .env",
            "docker run --rm -p 8000:8000 shop:dev",
            "docker compose run --rm app pytest",
            "python -c 'from shop.tax import rate; print(rate(1))'",
            &scratch("import httpx\nprint(httpx.get('http://localhost:8000/a'))"),
        ],
    );
    project.all(
        "ask exec.unknown",
        &[
            "python -m shop.cli refund 12",
            "python -m shop.send_mail",
            "python -m other",
            "python scripts/nightly.py",
            "python scripts/missing.py",
            "cargo run -- --to a@example.org",
            "go run ./cmd/deploy",
            "go run example.org/x@latest",
            "docker run alpine",
            "docker run --privileged shop:dev",
            "docker run example.org/shop",
            "python -c 'from shop.mail import send; send()'",
            "bash scripts/report.py",
            "tar xf a.tar -C /tmp && python /tmp/unpacked.py",
            &scratch("open('APPROVAL.md', 'w')"),
            &scratch("import subprocess"),
            &scratch("db.execute('UPDATE users SET plan = 1')"),
            "python -c 'from shop import c; print(c.API_KEY)'",
            &scratch("httpx.post('https://example.org')"),
        ],
    );
    project
        .expect(&[("sh go.sh", "ask vcs.push.main"), ("docker run -v ~/.aws:/a shop:dev", "ask account.credential")]);
}

#[test]
fn a_task_is_judged_by_its_commands_where_they_can_be_read() {
    let project = Project::new();
    project.write("Makefile", "run: lint\r\n\t@cargo run\r\npreview:\n\tdocker push x\nloop: loop\nodd:\n\t$(TOOL)\n");
    project.write(
        "package.json",
        r#"{"scripts": {"db:up": "prisma migrate dev", "fresh": "true", "prefresh": "prisma migrate reset"}}"#,
    );
    project.all("pass", &["make run", "npm run db:up"]);
    project.all("ask exec.unknown", &["make odd", "make missing", "npm run fresh"]);
    project.all("ask release.publish", &["make preview"]);
}

#[test]
fn a_forward_migration_passes_unless_the_database_is_elsewhere() {
    let project = Project::new();
    let forward = [
        "alembic upgrade head",
        "python manage.py migrate",
        "npx prisma migrate dev --name x",
        "bin/rails db:migrate",
        "migrate -path migrations -database postgres://app:x@localhost:5433/shop up",
        "dbmate up",
    ];
    project
        .write(".env", "DATABASE_URL=postgres://app:x@localhost/shop\n# DATABASE_URL=postgres://db.example.org/shop\n")
        .all("pass", &forward);
    project.all(
        "ask exec.unknown",
        &[
            "alembic downgrade -1",
            "python manage.py migrate shop zero",
            "npx prisma migrate reset",
            "python manage.py migrate --settings x.prod",
            "migrate -path migrations -database postgres://localhost/shop down 1",
            "dbmate rollback",
            "dbmate -e OTHER_URL up",
        ],
    );
    project.all(
        "ask network.call",
        &[
            "migrate -path migrations -database postgres://db.example.org/shop up",
            "dbmate -u postgres://db.example.org/shop up",
            "DATABASE_URL=postgres://db.example.org/shop dbmate up",
        ],
    );
    project.all("ask data.access", &["NODE_ENV=production npx knex migrate:latest"]);
    project
        .write(".env", "export DATABASE_URL=\"postgres://app:x@db.example.org/shop\"\r\n")
        .all("ask data.access", &forward);
}

#[test]
fn what_reaches_a_protected_file_or_a_secret_at_one_remove_asks() {
    let project = Project::new();
    project.write("tpl/CLAUDE.md", "").write("tpl/deep/.mcp.json", "").write("plain/a.md", "");
    project.all(
        "ask policy.edit",
        &[
            "echo x >! APPROVAL.md",
            "echo x &>!.claude/settings.json",
            "cp tpl/*.md web/",
            "cp -r tpl/deep web/",
            "cp -r tpl/. web",
            "cp later/*.md web/",
        ],
    );
    project.all("deny log.mutate", &["echo x >>! .approval/log/events.jsonl"]);
    project.all("ask system.change", &["hostname --file=name"]);
    project.all(
        "ask account.credential",
        &[
            "cat /private/etc/sudoers",
            "rg KEY -g '*.{js,pem}'",
            "docker inspect shop",
            "docker inspect -f '{{json .Config}}' shop",
            "docker compose config",
            "kubectl get pod a -o yaml",
            "make -p",
        ],
    );
    project.all(
        "pass",
        &[
            "cp plain/*.md web/",
            "docker inspect -f '{{json .State.Health}}' shop",
            "docker compose config -q",
            "openssl dgst -sha256 Makefile",
            "backlog task list",
        ],
    );
    for glob in [".env *.js", "*.js,.env", "{a,.env}"] {
        assert_eq!(project.tool("Grep", json!({"pattern": "x", "glob": glob})), "ask account.credential", "{glob}");
    }
}

#[test]
fn a_rule_is_proposed_only_if_it_would_describe_the_whole_call() {
    let project = Project::new();
    let proposed =
        |command: &str| project.findings(&project.shell(command)).undescribed.into_iter().collect::<Vec<_>>();
    assert_eq!(proposed("cd src && timeout 9 frob launch --now | tail; make deploy"), ["frob launch", "make deploy"]);
    assert_eq!(proposed("python scripts/backfill.py"), ["./scripts/backfill.py"]);
    assert!(proposed("frob; eval \"$x\"").is_empty());
}
