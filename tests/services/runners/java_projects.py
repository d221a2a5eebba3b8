"""A Java project of three modules, for Maven and for Gradle, whose libraries are in Debian's Maven repository."""

from pathlib import Path

MIRROR = Path("/usr/share/maven-repo")
# These builds end before most compiling, most garbage collection or the verifying of classes pays off.
QUICK_JVM = {
    "_JAVA_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:CompileThresholdScaling=8 -XX:+UseSerialGC -XX:MetaspaceSize=256m "
    "-Xverify:none"
}
STATS = "core/src/main/java/acme/Stats.java"
STATS_TEST = "core/src/test/java/acme/StatsTest.java"
SEALED_TEST = "core/src/test/java/acme/SealedTest.java"
APP_TEST = "app/src/test/java/acme/app/AppTest.java"
UNUSED = "core/src/main/java/acme/Unused.java"

SOURCES = {
    ".gitignore": "target/\nbuild/\n.gradle/\n",
    UNUSED: "package acme;\npublic class Unused {}\n",
    STATS: """\
package acme;
public class Stats {
    public static final int LIMIT = 1;
    public static int half(int n) { return n / 2; }
    public static int ratio(int a, int b) { return a / b; }
}
""",
    STATS_TEST: """\
package acme;
import static org.junit.jupiter.api.Assertions.*;
import org.junit.jupiter.api.*;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
class StatsTest {
    @Test void halves() { assertEquals(2, Stats.half(4)); }
    @Test void divides() { Stats.ratio(1, 0); }
    @Test @Disabled void later() {}
    @Test void findsUnused() throws Exception { Class.forName("acme.Unused"); }
    @ParameterizedTest @ValueSource(ints = {2, 3}) void even(int n) { assertEquals(n, 2 * Stats.half(n)); }
    @Nested class Zero { @Test void halves() { assertEquals(0, Stats.half(0)); } }
}
""",
    SEALED_TEST: "package acme;\nclass SealedTest { @org.junit.jupiter.api.Test void secret() {} }\n",
    "app/src/main/java/acme/app/App.java": """\
package acme.app;
public class App { static int limit() { return acme.Stats.LIMIT; } }
""",
    APP_TEST: """\
package acme.app;
import org.junit.Test;
public class AppTest {
    @Test public void limits() { org.junit.Assert.assertEquals(1, App.limit()); }
}
""",
}


def dependency(group, name, version, scope="test"):
    coordinates = f"<groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version>"
    return f"<dependency>{coordinates}<scope>{scope}</scope></dependency>"


def module_pom(name, *dependencies):
    return f"""<project xmlns="http://maven.apache.org/POM/4.0.0"><modelVersion>4.0.0</modelVersion>
<parent><groupId>acme</groupId><artifactId>top</artifactId><version>1</version></parent>
<artifactId>{name}</artifactId><dependencies>{"".join(dependencies)}</dependencies></project>"""


MAVEN = {
    **SOURCES,
    "pom.xml": """<project xmlns="http://maven.apache.org/POM/4.0.0"><modelVersion>4.0.0</modelVersion>
<groupId>acme</groupId><artifactId>top</artifactId><version>1</version><packaging>pom</packaging>
<modules><module>core</module><module>app</module></modules>
<properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
</project>""",
    "core/pom.xml": module_pom("core", dependency("org.junit.jupiter", "junit-jupiter", "debian")),
    "app/pom.xml": module_pom("app", dependency("acme", "core", "1", "compile"), dependency("junit", "junit", "4.x")),
}

GRADLE = {
    **SOURCES,
    "settings.gradle": f"""
include 'core', 'app'
dependencyResolutionManagement {{ repositories {{ maven {{ url = '{MIRROR.as_uri()}' }} }} }}
""",
    "core/build.gradle": """
plugins { id 'java' }
dependencies {
    testImplementation 'org.junit.jupiter:junit-jupiter:debian', 'org.junit.jupiter:junit-jupiter-engine:debian'
    testRuntimeOnly 'org.junit.platform:junit-platform-launcher:debian'
}
test { useJUnitPlatform() }
""",
    "app/build.gradle": """
plugins { id 'java' }
dependencies { implementation project(':core'); testImplementation 'junit:junit:4.x' }
""",
}


def settings_xml(mirror):
    return f"""<settings><mirrors>
<mirror><id>ours</id><mirrorOf>*</mirrorOf><url>{mirror.as_uri()}</url></mirror>
</mirrors></settings>"""
