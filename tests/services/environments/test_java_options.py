"""Maven finds what was downloaded for it, whichever of Java's variables the user sets."""

import subprocess

from mendline.services.environments.java import JavaPlanner
from mendline.services.environments.planner import Source
from mendline.services.git.snapshot import snapshot
from mendline.services.runners.java.runner import TUNE_JVM
from mendline.values.recipe import ENVIRONMENT


def test_the_users_java_options_do_not_hide_the_built_repository(make_repo):
    files = {"pom.xml": "<project><artifactId>a</artifactId></project>", "src/main/java/A.java": "class A {}\n"}
    recipe = JavaPlanner().plan(Source(snapshot(make_repo(files))))
    env = {**recipe.variables, "JAVA_TOOL_OPTIONS": "-Xmx2g", "MAVEN_OPTS": "-Dmine=1"}
    options = subprocess.check_output(["/bin/sh", "-c", f'{TUNE_JVM}echo "$MAVEN_OPTS"'], env=env, text=True).split()
    assert options[-2:] == [f"-Dmaven.repo.local={ENVIRONMENT}/repository", "-Dmine=1"]
