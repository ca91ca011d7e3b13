# An invented district. Whatever is not here comes from the bundled base.
_base: standard
district_name: Alder Creek

global_config:
  enabled_entities: [Students, Staff, Family, Classes, Enrollments, Courses]

mappings:
  Students:
    field_map:
      Email Address:
        format: "{First Name}.{Last Name}@students.alder.example"
        sanitize: true
        transliterate: true

  Family:
    row_filters:
      - { column: Relation, include: [parent, guardian] }

  Courses:
    source_files:
      course_info: courses.csv
    field_map:
      Course ID: { column: course code }
      Course Name: { column: title, transform: squeeze_spaces }
      Grade Level: { column: grade, transform: grade_to_ceds }
      School ID: { value: "12345" }
