<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="samebits: {{ project }}" tests="{{ cases.len() }}" failures="{{ self.count("failure") }}" errors="{{ self.count("error") }}" skipped="{{ self.count("skipped") }}">
    {%- for case in cases %}
    <testcase classname="{{ project }}" name="{{ case.name }}">
      {%- if let Some(element) = case.element %}
      <{{ element }} message="{{ case.message }}">{{ case.detail }}</{{ element }}>
      {%- else %}
      <system-out>{{ case.message }} {{ case.detail }}</system-out>
      {%- endif %}
    </testcase>
    {%- endfor %}
  </testsuite>
</testsuites>
