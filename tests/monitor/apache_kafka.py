"""One Apache Kafka broker in KRaft mode, from the jars that .ci/kafka installs."""

import shutil
import subprocess
from pathlib import Path

from confluent_kafka import TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewPartitions,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)

from tests.monitor.broker import Sending
from tests.monitor.waiting import eventually
from tests.ports import free_port

JARS = Path(__file__).parents[2] / ".kafka"
USER, PASSWORD = "watcher", "hunter2-Zq"

_JAVA = ["java", "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{JARS}/*"]
_SETTINGS = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@{controller}
controller.listener.names=CONTROLLER
inter.broker.listener.name=OPEN
listeners=OPEN://{open},LOGIN://{login},CONTROLLER://{controller}
listener.security.protocol.map=OPEN:PLAINTEXT,LOGIN:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN
listener.name.login.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
log.dirs={logs}
log.cleaner.dedupe.buffer.size=2097152
auto.create.topics.enable=false
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
broker.heartbeat.interval.ms=300
broker.session.timeout.ms=4000
"""


def why_absent():
    if not (shutil.which("java") and any(JARS.glob("kafka_*.jar"))):
        return "Apache Kafka is not installed; .ci/kafka installs it"
    return None


class ApacheKafka(Sending):
    """At `address` anyone may do anything. At `login_address`, `USER` may do what ACLs allow."""

    def __init__(self, folder):
        self.address, self.login_address, controller = (
            f"127.0.0.1:{free_port()}" for _ in range(3)
        )
        self.logs, self._file = folder / "logs", folder / "server.properties"
        places = {"open": self.address, "login": self.login_address, "controller": controller}
        settings = _SETTINGS.format(**places, user=USER, password=PASSWORD, logs=self.logs)
        self._file.write_text(settings)
        formatting = ["format", "--cluster-id", "c3RyZWFtZXZhbC10ZXN0cw", "--config", self._file]
        subprocess.run([*_JAVA, "kafka.tools.StorageTool", *formatting], check=True)
        self._process = None

    def come_up(self):
        self._process = subprocess.Popen([*_JAVA, "kafka.Kafka", self._file])
        config = {"bootstrap.servers": self.address, "reconnect.backoff.max.ms": 200}
        self._admin = AdminClient(config | {"log_level": 0})

        def is_up():
            assert self._process.poll() is None, "the broker has stopped"
            return self._admin.describe_cluster(request_timeout=1).exception() is None

        eventually(is_up, patience=120)

    def go_down(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def create(self, topic, partitions=1):
        _await(self._admin.create_topics([NewTopic(topic, partitions, 1)]))
        eventually(lambda: self.has_leaders(topic, partitions))
        return f"kafka://{self.address}/{topic}"

    def delete(self, topic):
        _await(self._admin.delete_topics([topic]))

    def grow(self, topic, partitions):
        _await(self._admin.create_partitions([NewPartitions(topic, partitions)]))
        eventually(lambda: self.has_leaders(topic, partitions))

    def has_leaders(self, topic, count):
        partitions = self._admin.list_topics(topic, 60).topics[topic].partitions.values()
        return sum(each.leader >= 0 for each in partitions) == count

    def expire(self, topic, partition, before):
        _await(self._admin.delete_records([TopicPartition(topic, partition, before)]))

    def allow(self, topic, operation):
        _await(self._admin.create_acls([AclBinding(*_acl(topic, operation))]))
        eventually(lambda: self._is_allowed(topic, operation))

    def forbid(self, topic, operation):
        _await(self._admin.delete_acls([AclBindingFilter(*_acl(topic, operation))]))
        eventually(lambda: not self._is_allowed(topic, operation))

    def _is_allowed(self, topic, operation):
        return self._admin.describe_acls(AclBindingFilter(*_acl(topic, operation))).result(60)


def _acl(topic, operation):
    resource = ResourceType.TOPIC, topic, ResourcePatternType.LITERAL
    return *resource, f"User:{USER}", "*", AclOperation[operation], AclPermissionType.ALLOW


def _await(answers):
    for answer in answers.values():
        answer.result(60)
