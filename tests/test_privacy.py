"""Nothing that a command writes or prints holds a secret or the home folder's path."""

import json
import runpy
import shutil
import sys
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vecbench
from support import BRIEF_FLAGS, FIXTURES, invoke, made_up_run
from vecbackends.protocol import Constructor
from vecbench import InputError, privacy, sealing
from vecbench.commands.run.resuming import open_run
from vecbench.storage import store
from vecbench.training.changes import constructors
from vecbench.training.changes.edits import Edits, NoEditError
from vecbench.training.watch.messages import Site

ENV = """
import os
import gymnasium as gym

def make_env(password, url, assets, fails=False):
    assert (password, url, os.path.isdir(assets)) == ("sesame", "redis://me:p4ssw0rd@host/0", True)
    if fails:
        raise OSError(f"{password} and {os.environ['SIM_API_KEY']} are refused by {url}, says {__file__}")
    return gym.make("CartPole-v1")
"""
SECRETS = ("sesame", "p4ssw0rd", "k3y-of-the-sim", "abc123", "jane-doe")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (home := tmp_path / "jane-doe").mkdir()
    (home / "my_env.py").write_text(ENV)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("MPLCONFIGDIR", str(tmp_path / "fonts"))
    monkeypatch.setenv("SIM_API_KEY", "k3y-of-the-sim")
    monkeypatch.setattr(privacy, "_learned", set())
    privacy.learn(None)
    return home


def kwargs(home, **more):
    return {"password": "sesame", "url": "redis://me:p4ssw0rd@host/0", "assets": str(home), **more}


def env_flags(home):
    return ["--env", f"{home}/my_env.py:make_env", "--env-kwargs", json.dumps(kwargs(home)), "--backend", "gym-sync"]


def assert_nothing_private(folder, *outputs):
    files = [path for path in folder.rglob("*") if path.is_file()]
    texts = {str(path.relative_to(folder)): path.read_bytes().decode("latin-1") for path in files}
    assert len(texts) > 2
    for name, text in [*texts.items(), *enumerate(outputs)]:
        assert [own for own in SECRETS if own in f"{name} {text}"] == [], name


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "train.py --api-key=abc123 --hf_token 'a b' --seed 1",
            "train.py --api-key=<hidden> --hf_token '<hidden>' --seed 1",
        ),
        ("wandb.apiKey=x env.obs_key=image", "wandb.apiKey=<hidden> env.obs_key=image"),
        ('{"password": "a\\"b", "max_tokens": 5}', '{"password": "<hidden>", "max_tokens": 5}'),
        ("Login(secret=1234, pad_token='x')", "Login(secret=<hidden>, pad_token='x')"),
        ("https://me:p@ss@host:80/a?sig=0f1e2d3c4b&page=2", "https://me:<hidden>@host:80/a?sig=<hidden>&page=2"),
        ("Authorization: Bearer eyJhbGci0i.x", "Authorization: <hidden> <hidden>"),
        ("https://host/a?X-Amz-Signature=plain", "https://host/a?X-Amz-Signature=<hidden>"),
        ("it said k3y-of-the-sim.", "it said <hidden>."),
        *(
            (text, text)
            for text in (
                "KeyError: 'x'",
                "--use-auth train",
                "http://host:80/a@b",
                "token=None",
                "passed=3",
                "Pass: no case lost",
                "sk-learn-baseline-experiment-0001",
            )
        ),
    ],
    ids=count(),  # pytest puts a test's id among the variables, from which secrets are learned.
)
def test_what_is_hidden(text, shown):
    assert (privacy.hide(text), privacy.hide(shown)) == (shown, shown)


@given(
    st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), min_size=8).filter(
        lambda own: own.strip("-") == own
    )
)
def test_a_secret_that_was_given_is_hidden_in_any_spelling(secret):
    privacy._learned.clear()
    privacy.learn(words := ["train.py", "--password", secret := f"Z9{secret}"])
    assert privacy.hide_values(words) == ["train.py", "--password", privacy.HIDDEN]
    assert "Z9" not in privacy.hide(f"refused {secret} {json.dumps(secret)}")


def test_a_password_that_is_a_word_leaves_names_alone():
    privacy.learn({"password": "train"})
    assert privacy.hide("train.py:5 refused train.") == "train.py:5 refused <hidden>."
    assert privacy.hide("train(db('train'))", is_code=True) == "train(db('<hidden>'))"


@given(st.binary())
def test_only_its_key_opens_what_was_sealed(content):
    sealed = sealing.seal(content, "one")
    assert (sealing.unseal(sealed, "one"), len(content) > 3 and content in sealed) == (content, False)
    with pytest.raises(ValueError, match="another key"):
        sealing.unseal(sealed, "two")


def test_a_run_with_a_failure_and_its_comparison(home):
    entries = [{"id": f"{home}/my_env.py:make_env", "kwargs": kwargs(home, fails=fails)} for fails in (False, True)]
    results = vecbench.run(envs=entries, backends="gym-sync", num_envs=2, rounds=2, seconds=0.05, out=home / "out/run")
    assert sorted(results.summary.status) == ["failed", "ok"]
    commands = [["report", results.folder], ["export", results.folder, "--format", "bencher"]]
    commands += [["compare", results.folder, results.folder, "--out", home / "out/compared"]]
    commands += [["run", *env_flags(home), *BRIEF_FLAGS, "--dry-run"]]
    outputs = [invoke(*words).output for words in commands]
    assert all("my_env.py:make_env" in own for own in outputs), outputs
    assert_nothing_private(home / "out", *outputs, results._repr_html_(), results.summary.to_csv())


@pytest.mark.slow
def test_the_snippet_of_tune_looks_up_what_it_leaves_out(home, monkeypatch):
    done = invoke("tune", *env_flags(home), "--num-envs", 2, "--budget", 6, "--out", home / "run")
    assert_nothing_private(home / "run", done.output)
    assert "Set SECRET_1 and SECRET_2" in done.output
    monkeypatch.setenv("SECRET_1", "sesame")
    monkeypatch.setenv("SECRET_2", "p4ssw0rd")
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert runpy.run_path(home / "run/snippet.py")["make_vec_env"]().num_envs == 2


def test_a_script_with_a_key_on_its_command_line(home, brief_explain):
    (home / "train.py").write_text(
        "import os, sys, time, gymnasium as gym\nprint(sys.argv[1][10:], os.environ['DB_PASSWORD'], __file__)\n"
        "envs = gym.make_vec('CartPole-v1', 2, 'sync')\nenvs.reset()\n"
        "while True: [envs.step([0, 0]) for _ in range(10)], time.sleep(0.1)\n"
    )
    shell = f'export DB_PASSWORD=$(echo emases | rev); exec "{sys.executable}" "$@"'
    done = invoke(
        "explain", "--budget", 60, "--out", "run", "--", "sh", "-c", shell, "sh", home / "train.py", "--api-key=abc123"
    )
    assert Path("run/logs/script.log").read_text().startswith("<hidden> <hidden> <home>/train.py"), done.output
    assert_nothing_private(Path("run"), done.output)


def test_a_case_id_is_the_same_for_everyone(home, monkeypatch):
    def ids(folder, password):
        monkeypatch.setenv("HOME", str(folder))
        entries = [{"id": f"{folder}/e.py:make", "kwargs": {"password": own}} for own in (password, "another")]
        return [case.case_id for case in made_up_run(envs=entries, backends="dummy").plan.cases]

    assert ids(home, "sesame") == ids(home / "else", "different")
    assert len(set(ids(home, "sesame"))) == 2


@pytest.mark.parametrize("has_key", [True, False])
def test_an_interrupted_run_gets_its_secrets_back(home, monkeypatch, has_key):
    flags = {"envs": f"{home}/my_env.py:make_env", "kwargs": kwargs(home), "backends": "gym-sync", "num_envs": 2}
    flags |= {"rounds": 1, "seconds": 0.05, "cold_num_envs": []}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("vecbench.measure.scheduler.run_rounds", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        vecbench.run(out="run", **flags)
    assert [own for own in SECRETS if own in Path("run/run.json").read_text()] == []
    if not has_key:
        monkeypatch.setenv("XDG_STATE_HOME", str(home))
        with pytest.raises(InputError, match="needs a secret"):
            open_run(None, {}, Path("run"), resume=True)
    results = vecbench.run(out="run", resume=True, **({} if has_key else flags))
    assert (list(results.summary.status), "sealed" in Path("run/run.json").read_text()) == (["ok"], False)
    assert_nothing_private(Path("run"))


def test_a_run_that_an_earlier_release_stored_is_shown_without_its_secrets():
    stored = json.loads((FIXTURES / "format-2/run" / "run.json").read_text())
    for workload in stored["plan"]["workloads"].values():
        workload["env"]["kwargs"] = {"password": "sesame"}
    shutil.copytree(FIXTURES / "format-2/run", "run")
    Path("run", store.RUN_FILE).write_text(json.dumps(stored))
    assert all(privacy.HIDDEN in own and "sesame" not in own for own in vecbench.load("run").summary.env_options)


def test_a_diff_quotes_no_secret():
    def diff(*lines):
        Path("train.py").write_text("\n".join(["import gymnasium as gym", "a = b = 1", *lines, "c = d = 1", ""]))
        site = Site("train.py", (2 + len(lines), 0, 2 + len(lines), len(lines[-1])), None)
        constructors.swap((edits := Edits()).source(site), site, Constructor("vecbackends", "ShardedVectorEnv"))
        return edits.diff().decode()

    build = "envs = gym.vector.SyncVectorEnv(fns)"
    assert "abc123" not in diff("x = 1", "y = 1", 'login(token="abc123")', "z = 1", build)
    assert "args.token" in diff("login(token=args.token)", build)
    with pytest.raises(NoEditError):
        diff('login(token="abc123")', build)
