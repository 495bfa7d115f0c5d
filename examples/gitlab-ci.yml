attncheck:
  image: python:3.11
  parallel: 2
  variables:
    ATTNCHECK_CACHE: .attncheck-cache
  cache:
    key: attncheck-$CI_NODE_INDEX
    paths: [.attncheck-cache]
  script:
    - pip install "attncheck[cpu] @ git+$ATTNCHECK_REPOSITORY"
    - attncheck run --runtime ort-cpu --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL"
      --junit attncheck.xml --html attncheck.html
  artifacts:
    when: always
    paths: [attncheck.html]
    reports:
      junit: attncheck.xml
